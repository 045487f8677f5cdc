#include "_matmul.h"

void solution(const float* x, const float* weight, const float* bias, float* y, int rows, int cols,
              int y_cols) {
    matmul(x, weight, bias, y, rows, cols, y_cols, y_cols, 1);
}
