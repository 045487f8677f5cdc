extern "C" __global__ void scale_and_add(float alpha, const float* x, const float* y, float* out,
                                         int size) {
    const int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < size) out[index] = alpha * x[index] + y[index];
}
