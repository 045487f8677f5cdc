// Included after a user's file. It reads the types of `solution`'s parameters by template deduction,
// and gives the runner two C functions: one that describes them, and one that makes the call.
//
// ZOO_FUNCTION is the function, such as `solution` or `solution<float>`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <string>
#include <type_traits>
#include <utility>

namespace kernel_zoo_adapter {

// Every argument comes in all three forms, and the parameter's type takes its own.
struct Value {
    void* pointer;
    std::int64_t integer;
    double real;
};

template <class Type> const char* spelling() { return __PRETTY_FUNCTION__; }

// One line: pointer or value, const or not, the kind of number, its size, and the type's name.
template <class Parameter> std::string describe() {
    using Plain = std::remove_cv_t<std::remove_reference_t<Parameter>>;
    using Target = std::remove_pointer_t<Plain>;
    using Element = std::remove_cv_t<Target>;
    std::size_t size = 0;
    if constexpr (requires { sizeof(Element); } && !std::is_void_v<Element>) size = sizeof(Element);
    const char* kind = std::is_void_v<Element>            ? "void"
                       : std::is_same_v<Element, bool>     ? "bool"
                       : std::is_floating_point_v<Element> ? "float"
                       : !std::is_integral_v<Element>      ? "other"
                       : std::is_signed_v<Element>         ? "int"
                                                           : "uint";
    return std::string(std::is_pointer_v<Plain> ? "pointer " : "value ") +
           (std::is_const_v<Target> ? "const " : "mutable ") + kind + " " + std::to_string(size) + " " +
           spelling<Element>() + "\n";
}

// A type that is none of these is never called with: the runner refuses it by its description.
template <class Parameter> std::remove_cvref_t<Parameter> convert(const Value& value) {
    using Plain = std::remove_cvref_t<Parameter>;
    if constexpr (std::is_pointer_v<Plain>) return reinterpret_cast<Plain>(value.pointer);
    else if constexpr (std::is_integral_v<Plain>) return static_cast<Plain>(value.integer);
    else if constexpr (std::is_floating_point_v<Plain>) return static_cast<Plain>(value.real);
    else std::terminate();
}

template <class Result, class... Parameters> std::string describe_all(Result (*)(Parameters...)) {
    return (std::string() + ... + describe<Parameters>());
}

template <class Result, class... Parameters>
void call(Result (*function)(Parameters...), const Value* values) {
    [&]<std::size_t... Index>(std::index_sequence<Index...>) {
        [&](auto... arguments) { function(arguments...); }(convert<Parameters>(values[Index])...);
    }(std::index_sequence_for<Parameters...>());
}

}  // namespace kernel_zoo_adapter

extern "C" const char* kernel_zoo_parameters() {
    static const std::string text = kernel_zoo_adapter::describe_all(&ZOO_FUNCTION);
    return text.c_str();
}

// Returns null, or what was thrown.
extern "C" const char* kernel_zoo_call(const kernel_zoo_adapter::Value* values) {
    static std::string thrown;
    try {
        kernel_zoo_adapter::call(&ZOO_FUNCTION, values);
        return nullptr;
    } catch (const std::exception& error) {
        thrown = error.what();
    } catch (...) {
        thrown = "something that is no std::exception";
    }
    return thrown.c_str();
}
