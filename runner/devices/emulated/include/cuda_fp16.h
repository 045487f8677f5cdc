#pragma once
#include "zoo_float16.h"

typedef emu::Float16<10> __half, half;
typedef emu::Pair<__half> __half2, half2;
EMU_FLOAT16_CONVERSIONS(half, __half, __half2)

#define CUDART_INF_FP16 __ushort_as_half(0x7c00)
#define CUDART_NAN_FP16 __ushort_as_half(0x7fff)
#define CUDART_MAX_NORMAL_FP16 __ushort_as_half(0x7bff)
#define CUDART_ZERO_FP16 __ushort_as_half(0)
#define CUDART_ONE_FP16 __ushort_as_half(0x3c00)
