// The only parts of namespace std that NVRTC has built in.
#pragma once

namespace emu {
template <class T> struct Bare : Identity<T> {};
template <class T> struct Bare<T&> : Identity<T> {};
}  // namespace emu

namespace std {

template <class T> constexpr typename emu::Bare<T>::type&& move(T&& value) {
    return static_cast<typename emu::Bare<T>::type&&>(value);
}
template <class T> constexpr T&& forward(typename emu::Bare<T>::type& value) {
    return static_cast<T&&>(value);
}

template <class T> class initializer_list {
    const T* first;
    size_t count;
    constexpr initializer_list(const T* first, size_t count) : first(first), count(count) {}

  public:
    constexpr initializer_list() : first(nullptr), count(0) {}
    constexpr size_t size() const { return count; }
    constexpr const T* begin() const { return first; }
    constexpr const T* end() const { return first + count; }
};

}  // namespace std
