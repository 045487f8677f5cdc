// y = x w + bias, a tile of y at a time. w(k, n) lies at w[k * k_step + n * n_step].
#pragma once
#include <algorithm>
#include <cstddef>
#include <cstring>

#ifdef __AVX512F__
constexpr int LANES = 16, VECTORS = 4;
#else
constexpr int LANES = 8, VECTORS = 2;
#endif
constexpr int WIDTH = LANES * VECTORS, HEIGHT = 6, DEPTH = 384;
typedef float Vector __attribute__((vector_size(4 * LANES)));

inline void matmul(const float* x, const float* w, const float* bias, float* y, int rows, int depth,
                   int cols, std::size_t k_step, std::size_t n_step) {
    alignas(64) float panel[DEPTH][WIDTH];
    for (int k0 = 0; k0 < depth; k0 += DEPTH) {
        const int ks = std::min(DEPTH, depth - k0);
        for (int n0 = 0; n0 < cols; n0 += WIDTH) {
            const int ns = std::min(WIDTH, cols - n0);
            if (ns < WIDTH) std::memset(panel, 0, sizeof panel);
            const float* from = w + k0 * k_step + n0 * n_step;
            if (n_step == 1)
                for (int k = 0; k < ks; ++k) std::memcpy(panel[k], from + k * k_step, 4 * ns);
            else
                for (int n = 0; n < ns; ++n)
                    for (int k = 0; k < ks; ++k) panel[k][n] = from[n * n_step + k];
            for (int m0 = 0; m0 < rows; m0 += HEIGHT) {
                const float* row[HEIGHT];
                for (int m = 0; m < HEIGHT; ++m)
                    row[m] = x + std::size_t(std::min(m0 + m, rows - 1)) * depth + k0;
                Vector sums[HEIGHT][VECTORS] = {};
                for (int k = 0; k < ks; ++k) {
                    const Vector* across = reinterpret_cast<const Vector*>(panel[k]);
#pragma GCC unroll 6
                    for (int m = 0; m < HEIGHT; ++m)
#pragma GCC unroll 4
                        for (int v = 0; v < VECTORS; ++v) sums[m][v] += row[m][k] * across[v];
                }
                float tile[HEIGHT][WIDTH];
                std::memcpy(tile, sums, sizeof tile);
                for (int m = 0; m < std::min(HEIGHT, rows - m0); ++m) {
                    float* out = y + std::size_t(m0 + m) * cols + n0;
                    const float* start = k0 ? out : bias + n0;
                    for (int n = 0; n < ns; ++n) out[n] = start[n] + tile[m][n];
                }
            }
        }
    }
}
