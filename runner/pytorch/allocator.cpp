// Takes the place of PyTorch's allocator, so that a kernel's accesses to its tensors can be checked.
#include <c10/core/CPUAllocator.h>

#include <map>

namespace {

// As on a GPU. fake_extensions.py repeats the margin, in which an access counts as meant for the tensor.
constexpr size_t kAlignment = 512, kMarginBytes = 16 * 1024;

struct Allocator final : c10::Allocator {
    std::mutex lock;
    std::map<char*, size_t> bytes_at;
    // A GPU's cache leaves a freed tensor as it is until the next is made, and kernels rely on that.
    std::vector<char*> freed;

    c10::DataPtr allocate(size_t bytes) override {
        const std::lock_guard guard(lock);
        for (char* start : freed) bytes_at.erase(start), free(start - kMarginBytes);
        freed.clear();
        void* block = nullptr;
        if (bytes && posix_memalign(&block, kAlignment, bytes + 2 * kMarginBytes)) throw std::bad_alloc();
        char* start = block ? static_cast<char*>(block) + kMarginBytes : nullptr;
        if (start) bytes_at[start] = bytes;
        c10::profiledCPUMemoryReporter().New(start, bytes);
        return {start, start, raw_deleter(), c10::kCPU};
    }
    c10::DeleterFnPtr raw_deleter() const override;
    void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }
};

// Tensors outlive static objects.
Allocator& allocator = *new Allocator;

c10::DeleterFnPtr Allocator::raw_deleter() const {
    return [](void* start) {
        const std::lock_guard guard(allocator.lock);
        if (start) allocator.freed.push_back(static_cast<char*>(start));
        if (start) c10::profiledCPUMemoryReporter().Delete(start);
    };
}

const bool is_installed = (c10::SetCPUAllocator(&allocator, 1), true);

}  // namespace

// The number of tensors, then the address and size of each.
extern "C" __attribute__((visibility("default"))) const size_t* emu_tensors() {
    static std::vector<size_t> words;
    const std::lock_guard guard(allocator.lock);
    words.assign(1, allocator.bytes_at.size());
    for (const auto& [start, bytes] : allocator.bytes_at) words.insert(words.end(), {size_t(start), bytes});
    return words.data();
}
