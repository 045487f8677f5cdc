#pragma once
#include "cuda_fp16.h"

typedef emu::Float16<7> __nv_bfloat16, nv_bfloat16;
typedef emu::Pair<__nv_bfloat16> __nv_bfloat162, nv_bfloat162;
EMU_FLOAT16_CONVERSIONS(bfloat16, __nv_bfloat16, __nv_bfloat162)

#define CUDART_INF_BF16 __ushort_as_bfloat16(0x7f80)
#define CUDART_NAN_BF16 __ushort_as_bfloat16(0x7fff)
#define CUDART_ZERO_BF16 __ushort_as_bfloat16(0)
#define CUDART_ONE_BF16 __ushort_as_bfloat16(0x3f80)
