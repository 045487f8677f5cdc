// The two 8-bit floats, one at a time. As on a GPU, a conversion saturates at the largest finite value.
#pragma once
#include "cuda_bf16.h"
#include "cuda_fp16.h"

typedef unsigned char __nv_fp8_storage_t;

namespace emu {

// _M bits of mantissa: 3 for e4m3, which has no infinity, and 2 for e5m2.
template <int _M> struct Float8 {
    static constexpr int kBias = (1 << (6 - _M)) - 1;
    static constexpr int kLargest = _M == 3 ? 0x7e : 0x7b;
    __nv_fp8_storage_t __x;

    Float8() = default;
    template <class _T, class = decltype(double(_T()))> explicit Float8(_T value) : __x(rounded(value)) {}

    static float size_of(int bits) {
        const int exponent = bits >> _M, mantissa = bits & ((1 << _M) - 1);
        return ldexpf(exponent ? mantissa + (1 << _M) : mantissa, (exponent ? exponent : 1) - kBias - _M);
    }

    static __nv_fp8_storage_t rounded(double value) {
        if (value != value) return 0x7f;
        const int sign = bits_as<u64>(value) >> 56 & 0x80;
        const double size = sign ? -value : value;
        int below = 0;
        for (int step = 64; step; step /= 2) {
            if (below + step <= kLargest && size_of(below + step) <= size) below += step;
        }
        if (below == kLargest) return sign | below;
        const double middle = (size_of(below) + size_of(below + 1)) / 2;
        return sign | (below + (size > middle || (size == middle && below & 1)));
    }

    explicit operator float() const {
        const int bits = __x & 0x7f;
        const u32 special = _M == 2 && bits == 0x7c ? 0x7f800000 : 0x7fffffff;
        const float size = bits > kLargest ? bits_as<float>(special) : size_of(bits);
        return __x & 0x80 ? -size : size;
    }
    explicit operator double() const { return float(*this); }
    explicit operator __half() const { return float(*this); }
    explicit operator __nv_bfloat16() const { return float(*this); }
};

}  // namespace emu

typedef emu::Float8<3> __nv_fp8_e4m3;
typedef emu::Float8<2> __nv_fp8_e5m2;
