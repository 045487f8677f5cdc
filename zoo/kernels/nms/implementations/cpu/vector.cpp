// Greedy NMS with vector instructions. Three things make it fast, and none depends on a case's shape:
//
// 1. Scores are filtered a vector at a time.
// 2. Only the best scores are sorted, one band after another, until enough boxes are kept.
// 3. A candidate is held against a vector of kept boxes at a time.
//
// The vectors are the compiler's own, so it builds for any CPU. Only `lanes_of` names an instruction.

// The reference rounds after every step, so no multiply and add may be fused.
#ifdef __clang__
#pragma clang fp contract(off)
#else
#pragma GCC optimize("fp-contract=off")
#endif

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <limits>
#include <utility>
#include <vector>

namespace {

// Define PORTABLE to build it as for a CPU without AVX.
#if defined(__AVX__) && !defined(PORTABLE)
#define LANES 8
#else
#define LANES 4
#endif
using Floats = float __attribute__((vector_size(4 * LANES)));
using Flags = int __attribute__((vector_size(4 * LANES)));

// A bit for each lane in which a comparison holds.
inline unsigned lanes_of(Flags flags) {
#if LANES == 8
    return __builtin_ia32_movmskps256(Floats(flags));
#else
    unsigned bits = 0;
    for (int lane = 0; lane < LANES; ++lane) bits |= (flags[lane] & 1) << lane;
    return bits;
#endif
}

inline Floats load(const float* from) {
    Floats values;
    std::memcpy(&values, from, sizeof values);
    return values;
}
inline Floats smaller(Floats a, float b) { return a < b ? a : b; }
inline Floats larger(Floats a, float b) { return a > b ? a : b; }

// ---- Order ----

// A score and its index in one integer. Keys rise as scores fall, and of equal scores with the index.
using Key = std::uint64_t;

inline Key key_of(float score, std::uint32_t index) {
    const auto bits = std::bit_cast<std::uint32_t>(score + 0.0f);  // -0.0 becomes 0.0
    const std::uint32_t falling = bits >> 31 ? bits : bits ^ 0x7fffffff;
    return Key(falling) << 32 | index;
}

// Hands out one class's candidates, best first, in bands of scores. A band's lower end is guessed from
// a sample. A poor guess makes a band larger or smaller than was wanted, and changes no answer.
class Candidates {
public:
    // `lowest` is the lowest score that passes.
    void start(const float* scores, long count, float lowest, long wanted) {
        scores_ = scores, count_ = count, lowest_ = lowest, wanted_ = wanted;
        highest_ = INFINITY, is_done_ = false, is_sampled_ = false;
        if (long(found_.size()) < count) found_.resize(count), sorted_.resize(count);
    }

    // Calls `take` with each index, until it returns false.
    template <class Take> void each(Take take) {
        while (!is_done_) {
            const float low = next_low();
            // Equal scores go by index, so a band of one value needs no sorting.
            if (!(low == highest_ ? scan(low, take) : in_order(gather(low), take))) return;
            is_done_ = low <= lowest_;
            highest_ = std::nextafter(low, -INFINITY);
            wanted_ *= 4;
        }
    }

private:
    static constexpr long SAMPLES = 128, FEW = 24;

    float next_low() {
        if (count_ < 8 * SAMPLES || 2 * wanted_ >= count_) return lowest_;
        // Odd, so that scores which repeat with a round period are not all met in one phase.
        const long step = (count_ / SAMPLES - 1) | 1;
        if (!is_sampled_) {
            sampled_ = 0, is_sampled_ = true;
            for (long i = 0; i < SAMPLES; ++i) {
                sample_[sampled_] = scores_[i * step];
                sampled_ += scores_[i * step] >= lowest_;
            }
        }
        const long rank = wanted_ * SAMPLES / count_ + 1;
        if (rank >= sampled_) return lowest_;
        std::nth_element(sample_, sample_ + rank, sample_ + sampled_, std::greater<>());
        const float low = sample_[rank];
        if (low >= highest_) return highest_;
        // A score that many share, as rounded scores do, is left for a band of its own.
        return std::count(sample_, sample_ + sampled_, low) > 2 ? std::nextafter(low, INFINITY) : low;
    }

    long gather(float low) {
        Key* out = found_.data();
        scan(low, [&, scores = scores_](std::uint32_t index) {
            *out++ = key_of(scores[index], index);
            return true;
        });
        return out - found_.data();
    }

    // Calls `visit` with the band's indices, lowest first, until it returns false. A NaN is in no band.
    template <class Visit> bool scan(float low, Visit&& visit) const {
        const float *scores = scores_, high = highest_;
        long at = 0;
        for (; at + 32 <= count_; at += 32) {
            std::uint32_t inside = 0;
            for (int lane = 0; lane < 32; lane += LANES) {
                const Floats values = load(scores + at + lane);
                inside |= lanes_of((values >= low) & (values <= high)) << lane;
            }
            for (; inside; inside &= inside - 1) {
                if (!visit(at + std::countr_zero(inside))) return false;
            }
        }
        for (; at < count_; ++at) {
            if (scores[at] >= low && scores[at] <= high && !visit(at)) return false;
        }
        return true;
    }

    // One counting sort by the keys' leading bits leaves small buckets. Each is sorted when it is reached.
    template <class Take> bool in_order(long size, Take& take) {
        Key* found = found_.data();
        if (size <= FEW) return take_sorted(found, found + size, take);
        Key first = found[0], last = found[0];
        for (long i = 1; i < size; ++i) first = std::min(first, found[i]), last = std::max(last, found[i]);
        const int bits = std::bit_width(Key(size));
        const int shift = std::max(int(std::bit_width(last - first)) - bits, 0);
        ends_.assign(((last - first) >> shift) + 1, 0);
        for (long i = 0; i < size; ++i) ++ends_[(found[i] - first) >> shift];
        std::uint32_t total = 0;
        for (auto& end : ends_) total += std::exchange(end, total);
        for (long i = 0; i < size; ++i) sorted_[ends_[(found[i] - first) >> shift]++] = found[i];
        // Several buckets at a time, as a loop that ends after one or two keys is mispredicted.
        std::uint32_t begin = 0;
        for (const std::uint32_t end : ends_) {
            if (end - begin < FEW / 2 && end < size) continue;
            if (!take_sorted(&sorted_[0] + begin, &sorted_[0] + end, take)) return false;
            begin = end;
        }
        return true;
    }

    template <class Take> static bool take_sorted(Key* begin, Key* end, Take& take) {
        if (end - begin > 2 * FEW) {
            // Equal scores are in order already, since the counting sort is stable.
            if (!std::is_sorted(begin, end)) std::sort(begin, end);
        } else {
            for (Key* next = begin; next < end; ++next) {
                const Key key = *next;
                Key* place = next;
                for (; place > begin && place[-1] > key; --place) *place = place[-1];
                *place = key;
            }
        }
        return std::all_of(begin, end, [&](Key key) { return take(std::uint32_t(key)); });
    }

    const float* scores_;
    long count_, wanted_, sampled_;
    float lowest_, highest_, sample_[SAMPLES];
    bool is_done_, is_sampled_;
    std::vector<Key> found_, sorted_;
    std::vector<std::uint32_t> ends_;
};

// ---- Overlap ----

struct Box {
    float top, left, bottom, right, area;

    // If a coordinate is NaN, so is the area, and the box then overlaps nothing.
    Box(const float* v, bool centred) {
        if (centred) {
            top = v[0] - v[2] / 2, bottom = v[0] + v[2] / 2;
            left = v[1] - v[3] / 2, right = v[1] + v[3] / 2;
        } else {
            top = v[0] < v[2] ? v[0] : v[2], bottom = v[0] < v[2] ? v[2] : v[0];
            left = v[1] < v[3] ? v[1] : v[3], right = v[1] < v[3] ? v[3] : v[1];
        }
        area = (bottom - top) * (right - left);
    }
};

// The boxes that one class has kept, with one vector for each coordinate of LANES boxes.
class Kept {
public:
    void clear() { groups_.clear(), size_ = 0; }
    long size() const { return size_; }

    void add(const Box& box) {
        const int lane = size_++ % LANES;
        if (lane == 0) groups_.emplace_back().area += NAN;  // Spare lanes overlap nothing.
        Group& group = groups_.back();
        group.top[lane] = box.top, group.left[lane] = box.left, group.area[lane] = box.area;
        group.bottom[lane] = box.bottom, group.right[lane] = box.right;
    }

    bool suppresses(const Box& box, float threshold) const {
        for (const Group& group : groups_) {
            const Floats height = smaller(group.bottom, box.bottom) - larger(group.top, box.top);
            const Floats width = smaller(group.right, box.right) - larger(group.left, box.left);
            const Floats shared = larger(height, 0) * larger(width, 0);
            if (lanes_of(shared / ((group.area + box.area) - shared) > threshold)) return true;
        }
        return false;
    }

private:
    struct Group {
        Floats top, left, bottom, right, area;
    };
    std::vector<Group> groups_;
    long size_ = 0;
};

// They keep their memory from call to call, and nothing else.
Candidates candidates;
Kept kept;

}  // namespace

template <class Index>
void solution(Index* selected, const float* boxes, const float* scores, long rows, long batches,
              long classes, long count, long limit, float iou_threshold, bool has_score_threshold,
              float score_threshold, bool centred) {
    const float lowest = has_score_threshold ? std::nextafter(score_threshold, INFINITY) : -INFINITY;
    const bool any_may_pass = limit > 0 && (!has_score_threshold || score_threshold < INFINITY);
    Index* const end = selected + 3 * rows;
    for (long batch = 0; batch < batches && any_may_pass; ++batch) {
        for (long label = 0; label < classes && selected < end; ++label) {
            kept.clear();
            candidates.start(scores + (batch * classes + label) * count, count, lowest, 2 * limit);
            candidates.each([&](std::uint32_t index) {
                const Box box(boxes + 4 * (batch * count + index), centred);
                if (kept.suppresses(box, iou_threshold)) return true;
                kept.add(box);
                *selected++ = batch, *selected++ = label, *selected++ = index;
                return kept.size() < limit && selected < end;
            });
        }
    }
    std::fill(selected, end, std::numeric_limits<Index>::max());
}
