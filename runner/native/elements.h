// Included before a user's file: the 16-bit floats that a template over its element type is given.
// Each converts to and from float, in which all arithmetic is done.
#pragma once

namespace zoo {

#define ZOO_ASSIGNMENTS(Type)                                          \
    Type& operator+=(float other) { return *this = *this + other; }    \
    Type& operator-=(float other) { return *this = *this - other; }    \
    Type& operator*=(float other) { return *this = *this * other; }    \
    Type& operator/=(float other) { return *this = *this / other; }

struct bfloat16 {
    unsigned short bits;

    bfloat16() = default;
    bfloat16(float value) {
        const unsigned wide = __builtin_bit_cast(unsigned, value);
        bits = value != value ? 0x7fc0 : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
    }
    operator float() const { return __builtin_bit_cast(float, unsigned(bits) << 16); }
    ZOO_ASSIGNMENTS(bfloat16)
};

#ifdef __FLT16_MAX__
struct float16 {
    _Float16 value;

    float16() = default;
    float16(float wide) : value(static_cast<_Float16>(wide)) {}
    operator float() const { return value; }
    ZOO_ASSIGNMENTS(float16)
};
#endif

#undef ZOO_ASSIGNMENTS

}  // namespace zoo
