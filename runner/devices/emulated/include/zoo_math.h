// Floating-point functions. The fast intrinsics, such as __expf, are as exact as the plain ones.
#pragma once

// Each function comes as name(double), name(float) and namef(float). Integers count as double.
#define EMU_UNARY_AS(name, in_float, in_double)                \
    inline float name##f(float x) { return in_float; }         \
    inline float name(float x) { return in_float; }            \
    inline double name(double x) { return in_double; }         \
    template <class T, class = decltype(T() % 1)> double name(T x) { return name((double)x); }
#define EMU_BINARY_AS(name, in_float, in_double)                    \
    inline float name##f(float x, float y) { return in_float; }     \
    inline float name(float x, float y) { return in_float; }        \
    inline double name(double x, double y) { return in_double; }    \
    template <class A, class B, class = decltype(A() + B() + 1.0)>  \
    double name(A x, B y) { return name((double)x, (double)y); }
#define EMU_UNARY(name) EMU_UNARY_AS(name, __builtin_##name##f(x), __builtin_##name(x))
#define EMU_BINARY(name) EMU_BINARY_AS(name, __builtin_##name##f(x, y), __builtin_##name(x, y))

// A whole .cu file has the C library's own.
#ifndef EMU_HOSTED
EMU_UNARY(acos) EMU_UNARY(acosh) EMU_UNARY(asin) EMU_UNARY(asinh) EMU_UNARY(atan) EMU_UNARY(atanh)
EMU_UNARY(cbrt) EMU_UNARY(ceil) EMU_UNARY(cos) EMU_UNARY(cosh) EMU_UNARY(erf) EMU_UNARY(erfc)
EMU_UNARY(exp) EMU_UNARY(exp2) EMU_UNARY(expm1) EMU_UNARY(fabs) EMU_UNARY(floor) EMU_UNARY(lgamma)
EMU_UNARY(log) EMU_UNARY(log10) EMU_UNARY(log1p) EMU_UNARY(log2) EMU_UNARY(logb)
EMU_UNARY(nearbyint) EMU_UNARY(rint) EMU_UNARY(round) EMU_UNARY(sin) EMU_UNARY(sinh)
EMU_UNARY(sqrt) EMU_UNARY(tan) EMU_UNARY(tanh) EMU_UNARY(tgamma) EMU_UNARY(trunc)
EMU_BINARY(atan2) EMU_BINARY(copysign) EMU_BINARY(fdim) EMU_BINARY(fmod) EMU_BINARY(hypot)
EMU_BINARY(nextafter) EMU_BINARY(pow) EMU_BINARY(remainder)
#endif

namespace emu {
constexpr double kPi = 3.14159265358979323846, kInfinity = __builtin_inf(), kNan = __builtin_nan("");
// As on a GPU, NaN loses and +0 is greater than -0.
template <class T> inline T greater(T x, T y) {
    return x > y || y != y || (x == y && !__builtin_signbit(x)) ? x : y;
}
template <class T> inline T lesser(T x, T y) {
    return x < y || y != y || (x == y && __builtin_signbit(x)) ? x : y;
}
// Conversions to an integer saturate, and NaN gives zero.
template <class T> inline T saturated(double x) {
    constexpr bool is_signed = T(-1) < 0;
    constexpr T highest = T(~0ull >> (64 - 8 * sizeof(T) + is_signed));
    constexpr T lowest = is_signed ? -highest - 1 : 0;
    return x != x ? 0 : x >= (double)highest ? highest : x <= (double)lowest ? lowest : (T)x;
}
}  // namespace emu

#ifndef EMU_HOSTED
EMU_BINARY_AS(fmax, emu::greater(x, y), emu::greater(x, y))
EMU_BINARY_AS(fmin, emu::lesser(x, y), emu::lesser(x, y))
EMU_UNARY_AS(exp10, pow(10.0, (double)x), pow(10.0, x))
#endif
EMU_BINARY_AS(rhypot, 1 / hypotf(x, y), 1 / hypot(x, y))
EMU_UNARY_AS(rsqrt, 1 / sqrt((double)x), 1 / sqrt(x))
EMU_UNARY_AS(rcbrt, 1 / cbrt((double)x), 1 / cbrt(x))
EMU_UNARY_AS(sinpi, sin(emu::kPi * fmod((double)x, 2.0)), sin(emu::kPi * fmod(x, 2.0)))
EMU_UNARY_AS(cospi, cos(emu::kPi * fmod((double)x, 2.0)), cos(emu::kPi * fmod(x, 2.0)))
EMU_UNARY_AS(normcdf, erfc(-x / sqrt(2.0)) / 2, erfc(-x / sqrt(2.0)) / 2)
#undef EMU_UNARY
#undef EMU_BINARY
#undef EMU_UNARY_AS
#undef EMU_BINARY_AS

#ifndef EMU_HOSTED
#define EMU_REAL(T, f)                                                                \
    inline T abs(T x) { return fabs(x); }                                             \
    inline bool isnan(T x) { return x != x; }                                         \
    inline bool isinf(T x) { return __builtin_isinf(x); }                             \
    inline bool isfinite(T x) { return __builtin_isfinite(x); }                       \
    inline bool signbit(T x) { return __builtin_signbit(x); }                         \
    inline T nan##f(const char*) { return __builtin_nan##f(""); }                     \
    inline T fma##f(T x, T y, T z) { return __builtin_fma##f(x, y, z); }              \
    inline T ldexp##f(T x, int power) { return __builtin_ldexp##f(x, power); }        \
    inline T scalbn##f(T x, int power) { return __builtin_ldexp##f(x, power); }       \
    inline T frexp##f(T x, int* power) { return __builtin_frexp##f(x, power); }       \
    inline T modf##f(T x, T* whole) { return __builtin_modf##f(x, whole); }           \
    inline int ilogb##f(T x) { return __builtin_ilogb##f(x); }                        \
    inline long lrint##f(T x) { return emu::saturated<long>(rint(x)); }               \
    inline long lround##f(T x) { return emu::saturated<long>(round(x)); }             \
    inline long long llrint##f(T x) { return lrint##f(x); }                           \
    inline long long llround##f(T x) { return lround##f(x); }                         \
    inline void sincos##f(T x, T* s, T* c) { *s = sin(x), *c = cos(x); }
EMU_REAL(float, f)
EMU_REAL(double, )
#undef EMU_REAL

inline float fma(float x, float y, float z) { return fmaf(x, y, z); }
inline float pow(float x, int y) { return powf(x, y); }
#endif

inline void sincospif(float x, float* s, float* c) { *s = sinpi(x), *c = cospi(x); }
inline void sincospi(double x, double* s, double* c) { *s = sinpi(x), *c = cospi(x); }
inline float min(float x, float y) { return emu::lesser(x, y); }
inline float max(float x, float y) { return emu::greater(x, y); }
inline double min(double x, double y) { return emu::lesser(x, y); }
inline double max(double x, double y) { return emu::greater(x, y); }
inline double min(float x, double y) { return fmin((double)x, y); }
inline double min(double x, float y) { return fmin(x, (double)y); }
inline double max(float x, double y) { return fmax((double)x, y); }
inline double max(double x, float y) { return fmax(x, (double)y); }
inline float fdividef(float x, float y) { return x / y; }

inline float __expf(float x) { return expf(x); }
inline float __exp10f(float x) { return exp10f(x); }
inline float __logf(float x) { return logf(x); }
inline float __log2f(float x) { return log2f(x); }
inline float __log10f(float x) { return log10f(x); }
inline float __sinf(float x) { return sinf(x); }
inline float __cosf(float x) { return cosf(x); }
inline float __tanf(float x) { return tanf(x); }
inline float __tanhf(float x) { return tanhf(x); }
inline float __powf(float x, float y) { return powf(x, y); }
inline void __sincosf(float x, float* s, float* c) { sincosf(x, s, c); }
inline float __fdividef(float x, float y) { return x / y; }
inline float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }
inline float __frsqrt_rn(float x) { return rsqrtf(x); }
inline float __fmaf_rn(float x, float y, float z) { return fmaf(x, y, z); }
inline double __fma_rn(double x, double y, double z) { return fma(x, y, z); }

#define EMU_ROUNDED(T, p)                                \
    inline T __##p##add_rn(T x, T y) { return x + y; }   \
    inline T __##p##sub_rn(T x, T y) { return x - y; }   \
    inline T __##p##mul_rn(T x, T y) { return x * y; }   \
    inline T __##p##div_rn(T x, T y) { return x / y; }   \
    inline T __##p##rcp_rn(T x) { return 1 / x; }        \
    inline T __##p##sqrt_rn(T x) { return sqrt(x); }
EMU_ROUNDED(float, f)
EMU_ROUNDED(double, d)
#undef EMU_ROUNDED

#define EMU_CONVERT(F, name, T)                                                       \
    inline T __##F##2##name##_rn(F x) { return emu::saturated<T>(rint(x)); }          \
    inline T __##F##2##name##_rz(F x) { return emu::saturated<T>(x); }                \
    inline T __##F##2##name##_ru(F x) { return emu::saturated<T>(ceil(x)); }          \
    inline T __##F##2##name##_rd(F x) { return emu::saturated<T>(floor(x)); }         \
    inline F __##name##2##F##_rn(T x) { return x; }
#define EMU_CONVERSIONS(F)          \
    EMU_CONVERT(F, int, int)        \
    EMU_CONVERT(F, uint, unsigned)  \
    EMU_CONVERT(F, ll, long long)   \
    EMU_CONVERT(F, ull, emu::u64)
EMU_CONVERSIONS(float)
EMU_CONVERSIONS(double)
#undef EMU_CONVERSIONS
#undef EMU_CONVERT

inline float __double2float_rn(double x) { return x; }
inline int __float_as_int(float x) { return emu::bits_as<int>(x); }
inline unsigned __float_as_uint(float x) { return emu::bits_as<unsigned>(x); }
inline float __int_as_float(int x) { return emu::bits_as<float>(x); }
inline float __uint_as_float(unsigned x) { return emu::bits_as<float>(x); }
inline long long __double_as_longlong(double x) { return emu::bits_as<long long>(x); }
inline double __longlong_as_double(long long x) { return emu::bits_as<double>(x); }
inline int __double2loint(double x) { return __double_as_longlong(x); }
inline int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
inline double __hiloint2double(int high, int low) {
    return __longlong_as_double((long long)high << 32 | (unsigned)low);
}
