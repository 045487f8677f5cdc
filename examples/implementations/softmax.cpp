// Softmax on the CPU, for every dtype of the kernel:
//
//     kernel-zoo run_benchmarks --kernel softmax --implementation softmax.cpp --device cpu
//
// TUNABLES = {"LANES": [8, 16, 32]}
#include <algorithm>
#include <cmath>
#include <vector>

template <class T>
void solution(const T* x, T* y, long rows, long cols) {
    std::vector<float> terms(cols);
    for (long row = 0; row < rows; ++row, x += cols, y += cols) {
        float top = -INFINITY;
        for (long i = 0; i < cols; ++i) top = std::max(top, float(x[i]));

        // Several running sums lose less to rounding than one, and do not wait for each other.
        float sums[LANES] = {}, sum = 0;
        for (long i = 0; i < cols; ++i) sums[i % LANES] += terms[i] = std::exp(float(x[i]) - top);
        for (float part : sums) sum += part;

        for (long i = 0; i < cols; ++i) y[i] = terms[i] / sum;
    }
}
