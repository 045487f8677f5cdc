// Included before a user's file, whose macros therefore cannot reach it. It reads the types of
// `solution`'s parameters by template deduction, and makes the call. unit.py writes the two C
// functions through which the runner does that. It is C++17, as that is nvcc's default.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>

#define KERNEL_ZOO_EXPORT extern "C" __attribute__((__visibility__("default")))

namespace kernel_zoo_adapter {

// Every argument comes in all three forms, and the parameter's type takes its own.
struct Value {
    void* pointer;
    std::int64_t integer;
    double real;
};

template <class Type> using Plain = std::remove_cv_t<std::remove_reference_t<Type>>;
template <class Type> const char* spelling() { return __PRETTY_FUNCTION__; }

// Zero for a type that is only declared, such as what a cudaStream_t points to.
template <class Type> constexpr auto size_of(int) -> decltype(sizeof(Type)) { return sizeof(Type); }
template <class Type> constexpr std::size_t size_of(long) { return 0; }

// One line: pointer or value, const or not, the kind of number, its size, and the type's name.
template <class Parameter> std::string describe() {
    using Target = std::remove_pointer_t<Plain<Parameter>>;
    using Element = std::remove_cv_t<Target>;
    const char* kind = std::is_void_v<Element>            ? "void"
                       : std::is_same_v<Element, bool>     ? "bool"
                       : std::is_floating_point_v<Element> ? "float"
                       : !std::is_integral_v<Element>      ? "other"
                       : std::is_signed_v<Element>         ? "int"
                                                           : "uint";
    const std::size_t size = size_of<std::conditional_t<std::is_void_v<Element>, char, Element>>(0);
    return std::string(std::is_pointer_v<Plain<Parameter>> ? "pointer " : "value ") +
           (std::is_const_v<Target> ? "const " : "mutable ") + kind + " " + std::to_string(size) + " " +
           spelling<Element>() + "\n";
}

// A type that is none of these is never called with: the runner refuses it by its description.
template <class Type> Type convert(const Value& value) {
    if constexpr (std::is_pointer_v<Type>) return reinterpret_cast<Type>(value.pointer);
    else if constexpr (std::is_integral_v<Type>) return static_cast<Type>(value.integer);
    else if constexpr (std::is_floating_point_v<Type>) return static_cast<Type>(value.real);
    else std::terminate();
}

template <class Result, class... Parameters> const char* kernel_zoo_describe(Result (*)(Parameters...)) {
    static const std::string text = (std::string() + ... + describe<Parameters>());
    return text.c_str();
}

template <class Result, class... Parameters, std::size_t... Index>
void call(Result (*function)(Parameters...), const Value* values, std::index_sequence<Index...>) {
    std::tuple<Plain<Parameters>...> arguments{convert<Plain<Parameters>>(values[Index])...};
    function(std::get<Index>(arguments)...);
}

// Returns null, or what was thrown.
template <class Result, class... Parameters>
const char* kernel_zoo_apply(Result (*function)(Parameters...), const void* values) {
    static std::string thrown;
#ifdef EMU_HOSTED
    jmp_buf way_out;
    struct Closing { ~Closing() { emu::way_out = nullptr; } } closing;
    emu::way_out = &way_out;
    if (_setjmp(way_out)) return nullptr;
#endif
    try {
        call(function, static_cast<const Value*>(values), std::index_sequence_for<Parameters...>());
#ifdef EMU_HOSTED
        if (std::exchange(emu::pending.kernel, nullptr))
            emu::host("fault", emu::pending.site, "this kernel was called without <<<grid, block>>>");
#endif
        return nullptr;
    } catch (const std::exception& error) {
        thrown = error.what();
    } catch (...) {
        thrown = "something that is no std::exception";
    }
    return thrown.c_str();
}

}  // namespace kernel_zoo_adapter

#ifdef __CUDACC__
#ifdef EMU_HOSTED
static bool& kernel_zoo_has_waited = emu::has_waited;
#else
// The linker's --wrap sends the user's calls through these.
static bool kernel_zoo_has_waited;
#define KERNEL_ZOO_WRAP(name, parameters, arguments)                                               \
    extern "C" cudaError_t __real_##name parameters;                                               \
    extern "C" cudaError_t __wrap_##name parameters { return kernel_zoo_has_waited = true, __real_##name arguments; }
KERNEL_ZOO_WRAP(cudaDeviceSynchronize, (), ())
KERNEL_ZOO_WRAP(cudaStreamSynchronize, (cudaStream_t stream), (stream))
KERNEL_ZOO_WRAP(cudaEventSynchronize, (cudaEvent_t event), (event))
#endif

// Both forget what they tell.
KERNEL_ZOO_EXPORT int kernel_zoo_waited() { return std::exchange(kernel_zoo_has_waited, false); }
KERNEL_ZOO_EXPORT const char* kernel_zoo_last_error() {
    const cudaError_t error = cudaGetLastError();
    return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}
#endif
