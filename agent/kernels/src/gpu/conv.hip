// The built-in kernels, for hiprtc and NVRTC alike, with no includes.
//
// The host defines one of FP32, FP16 and BF16, and COLUMNS: 16, 64 or 128.

#define INLINE __device__ __forceinline__

typedef unsigned int u32;
typedef unsigned long long u64;

#if defined(FP32)
typedef float Element;
INLINE float widen(Element value) { return value; }
INLINE Element narrow(float value) { return value; }
#elif defined(BF16)
typedef unsigned short Element;
INLINE float widen(Element value) { return __uint_as_float((u32)value << 16); }
INLINE Element narrow(float value) {
    u32 bits = __float_as_uint(value);
    return value != value ? 0xffff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
#elif defined(__CUDA_ARCH__)
typedef unsigned short Element;
INLINE float widen(Element value) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value));
    return wide;
}
INLINE Element narrow(float value) {
    Element rounded;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(rounded) : "f"(value));
    return rounded;
}
#else
typedef _Float16 Element;
INLINE float widen(Element value) { return value; }
INLINE Element narrow(float value) { return value; }
#endif

// These three mirror plan.rs, which explains them.
struct Place {
    u32 at[3], left, other;
};
struct Counter {
    u32 len, extents[4];
    Place steps[4], origin;
};
struct Product {
    Counter rows, terms;
    u32 columns, groups, bounds[3];
    u32 right_per_column, result_per_column;
    u32 left_per_group, right_per_group, result_per_group;
    u32 left_along_terms;
};

// Mirrors convolve.rs.
struct Tensors {
    const Element *left, *right;
    float *accumulators;
    Element *outputs;
    u32 result_len, splits, corrupt;
};

// A block is SIDE x SIDE threads. It computes ROWS x COLUMNS sums, SIDE terms at a time.
// Rows and columns are both called lines.
constexpr u32 SIDE = 16, THREADS = SIDE * SIDE, ROWS = 128;

// The part of a Place that addresses the left operand, aligned to be read in one instruction.
struct alignas(16) Source {
    u32 at[3], offset;
};

// Padded, so that threads which store different terms reach different banks.
struct alignas(16) Tile {
    float values[SIDE][ROWS + 4];
};

struct Shared {
    Tile left, right;
    Source row_sources[ROWS], term_sources[THREADS];
    u32 row_in_result[ROWS], column_in_right[COLUMNS], term_in_right[THREADS];
};
static_assert(sizeof(Shared) <= 48 * 1024, "CUDA allows 48 KiB, and most AMD GPUs 64 KiB");

INLINE u32 least(u32 a, u32 b) { return a < b ? a : b; }

INLINE void locate(const Counter &counter, u32 index, Source &source, u32 &other) {
    Place place = counter.origin;
#pragma unroll
    for (u32 digit = 0; digit < 4; digit++) {
        const Place &step = counter.steps[digit];
        u32 times = index % counter.extents[digit];
        index /= counter.extents[digit];
        for (u32 axis = 0; axis < 3; axis++) place.at[axis] += times * step.at[axis];
        place.left += times * step.left;
        place.other += times * step.other;
    }
    source = {{place.at[0], place.at[1], place.at[2]}, place.left};
    other = place.other;
}

// A thread owns every SIDE-th line, so that neighbouring threads store neighbouring results.
// A tile keeps those lines together in fours, so that one instruction reads four.
INLINE u32 slot(u32 lane, u32 nth) { return nth / 4 * (4 * SIDE) + lane * 4 + nth % 4; }

struct Cell {
    u32 line, term, slot;
};

// The nth cell of a tile that this thread copies. Neighbouring threads read neighbours in memory.
template <u32 LINES> INLINE Cell cell(bool along_terms, u32 nth) {
    u32 thread = threadIdx.x % THREADS;
    if (along_terms) return {thread / SIDE + nth * SIDE, thread % SIDE, slot(thread / SIDE, nth)};
    u32 line = thread % LINES;
    return {line, thread / LINES + nth * (THREADS / LINES), slot(line % SIDE, line / SIDE)};
}

// One thread's share of a tile, on its way from global to shared memory.
template <u32 LINES> struct Copy {
    bool along_terms;
    Element values[LINES / SIDE];

    // One branch around two loops lets the compiler fold the cells' arithmetic in each.
    template <typename Visit> INLINE void each(Visit visit) {
        if (along_terms) {
#pragma unroll
            for (u32 i = 0; i < LINES / SIDE; i++) visit(cell<LINES>(true, i), values[i]);
        } else {
#pragma unroll
            for (u32 i = 0; i < LINES / SIDE; i++) visit(cell<LINES>(false, i), values[i]);
        }
    }

    INLINE void store(Tile &tile) {
        each([&](Cell at, Element value) { tile.values[at.term][at.slot] = widen(value); });
    }
};

typedef float Sums[ROWS / SIDE][COLUMNS / SIDE];

INLINE void accumulate(const Shared &shared, u32 row_lane, u32 column_lane, Sums &sums) {
#pragma unroll
    for (u32 term = 0; term < SIDE; term++) {
        const float *left = shared.left.values[term], *right = shared.right.values[term];
#pragma unroll
        for (u32 i = 0; i < ROWS / SIDE; i++) {
#pragma unroll
            for (u32 j = 0; j < COLUMNS / SIDE; j++) {
                sums[i][j] += left[slot(row_lane, i)] * right[slot(column_lane, j)];
            }
        }
    }
}

INLINE void publish(const Tensors &tensors, u32 offset, float sum) {
    if (offset == tensors.corrupt) sum += 1;
    tensors.accumulators[offset] = sum;
    tensors.outputs[offset] = narrow(sum);
}

// The grid is tiles x groups x splits.
extern "C" __global__ void __launch_bounds__(THREADS, 2)
multiply(Product product, Tensors tensors) {
    __shared__ Shared shared;
    const u32 thread = threadIdx.x, group = blockIdx.y, split = blockIdx.z;
    const u32 column_tiles = (product.columns + COLUMNS - 1) / COLUMNS;
    const u32 first_row = blockIdx.x / column_tiles * ROWS;
    const u32 first_column = blockIdx.x % column_tiles * COLUMNS;

    // Lines past the edge repeat the last one, and are not stored.
    if (thread < ROWS) {
        u32 row = least(first_row + thread, product.rows.len - 1);
        locate(product.rows, row, shared.row_sources[thread], shared.row_in_result[thread]);
        shared.row_sources[thread].offset += group * product.left_per_group;
    } else if (thread - ROWS < COLUMNS) {
        u32 column = least(first_column + thread - ROWS, product.columns - 1);
        shared.column_in_right[thread - ROWS] =
            group * product.right_per_group + column * product.right_per_column;
    }
    __syncthreads();

    Copy<ROWS> left = {product.left_along_terms != 0, {}};
    Copy<COLUMNS> right = {product.right_per_column != 1, {}};
    auto fetch = [&](u32 step) {
        left.each([&](Cell at, Element &value) {
            Source row = shared.row_sources[at.line], term = shared.term_sources[step + at.term];
            bool inside = true;
            for (u32 a = 0; a < 3; a++) inside &= row.at[a] + term.at[a] < product.bounds[a];
            value = inside ? tensors.left[row.offset + term.offset] : Element();
        });
        right.each([&](Cell at, Element &value) {
            u32 offset = shared.column_in_right[at.line] + shared.term_in_right[step + at.term];
            value = tensors.right[offset];
        });
    };

    const bool along_columns = product.result_per_column == 1;
    const u32 row_lane = (along_columns ? thread / SIDE : thread) % SIDE;
    const u32 column_lane = (along_columns ? thread : thread / SIDE) % SIDE;
    Sums sums = {};
    const u32 turn = tensors.splits * THREADS;
    for (u32 first = split * THREADS; first < product.terms.len; first += turn) {
        // Division is slow, so each thread locates one term for all the others.
        const u32 terms = least(THREADS, product.terms.len - first);
        u32 term = first + least(thread, terms - 1);
        locate(product.terms, term, shared.term_sources[thread], shared.term_in_right[thread]);
        if (thread >= terms) shared.term_sources[thread].at[0] = 1u << 31;  // Far into the padding.
        __syncthreads();

        fetch(0);
        for (u32 next = SIDE; next < terms + SIDE; next += SIDE) {
            left.store(shared.left);
            right.store(shared.right);
            __syncthreads();
            if (next < terms) fetch(next);  // The loads travel while the sums are made.
            accumulate(shared, row_lane, column_lane, sums);
            __syncthreads();
        }
    }

#pragma unroll
    for (u32 i = 0; i < ROWS / SIDE; i++) {
        const u32 line = row_lane + i * SIDE;
        if (first_row + line >= product.rows.len) continue;
        const u32 base = group * product.result_per_group + shared.row_in_result[line];
#pragma unroll
        for (u32 j = 0; j < COLUMNS / SIDE; j++) {
            const u32 column = first_column + column_lane + j * SIDE;
            if (column >= product.columns) continue;
            const u32 offset = base + column * product.result_per_column;
            if (tensors.splits == 1) publish(tensors, offset, sums[i][j]);
            else tensors.accumulators[split * tensors.result_len + offset] = sums[i][j];
        }
    }
}

// Adds up what the splits of `multiply` left.
extern "C" __global__ void __launch_bounds__(THREADS) join(Tensors tensors) {
    const u32 offset = blockIdx.x * THREADS + threadIdx.x;
    if (offset >= tensors.result_len) return;
    float sum = 0;
    for (u32 split = 0; split < tensors.splits; split++) {
        sum += tensors.accumulators[split * tensors.result_len + offset];
    }
    publish(tensors, offset, sum);
}

// Unlike the shader clock, this one keeps its rate when the GPU throttles.
INLINE u64 steady_clock() {
#if defined(__CUDA_ARCH__)
    u64 now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
#else
    return wall_clock64();
#endif
}

// Spins for so many ticks, or until the clock seems to have stopped.
extern "C" __global__ void stall(u64 ticks) {
    const u64 start = steady_clock();
    u64 last = start;
    for (u32 repeats = 0; last - start < ticks && repeats < 1u << 20;) {
        const u64 now = steady_clock();
        repeats = now == last ? repeats + 1 : 0;
        last = now;
    }
}
