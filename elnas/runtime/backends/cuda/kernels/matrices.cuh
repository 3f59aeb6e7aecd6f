// Matrix products on tensor cores: the projection, and the 1 x 1 layers.
//
// Each number is split into PARTS BF16 numbers that add up to it. Two parts and three products keep
// 16 bits, three parts and six products keep 24, and both have FP32's range, so raw counts are
// safe. The sums of one layer are the operands of the next without a shuffle.

// A matrix as weight_layout.py packs it: [16 inputs][8 outputs][part][lane].
using Fragments = const uint2 *;

// Adds 16 input channels to y. `weights` points at those inputs and at y's first outputs.
template <int PARTS, int N>
DEVICE void add_inputs(Held<N> &y, const Tile &first, const Tile &second, Fragments weights) {
    unsigned parts[PARTS][2][4]; // for each pair of pixels, in the order that mma takes
    EACH(p, 4)
        EACH(half, 2) {
            const float (&pair)[2] = (half ? second : first).v[p];
            float low = pair[0];
            float high = pair[1];
            EACH(part, PARTS) {
                unsigned bits = parts[part][p / 2][p % 2 + 2 * half] = to_bf16_pair(low, high);
                low -= __uint_as_float(bits << 16);
                high -= __uint_as_float(bits & 0xffff0000u);
            }
        }
    EACH(tile, Held<N>::TILES) {
        Tile &sums = y.tiles[tile];
        EACH(w, PARTS) {
            uint2 weight = __ldg(weights + (tile * PARTS + w) * WARP + lane());
            EACH(x, PARTS) {
                if (w + x >= PARTS) continue; // too small to count
                EACH(m, 2) mma(sums.v[2 * m], sums.v[2 * m + 1], parts[x][m], weight);
            }
        }
    }
}

template <int PARTS>
DEVICE Fragments fragments_at(const float *matrix, int tiles, int step, int tile) {
    return (Fragments)matrix + ((long long)step * tiles + tile) * PARTS * WARP;
}

// The two kinds of terms of a mix. Each adds itself to y, which is the part from `first_tile` on of
// a result of this many `tiles`.
template <class X> struct MatrixTerm {
    const X &x;
    const float *matrix;

    template <int N> DEVICE void add_to(Held<N> &y, int first_tile, int tiles) const {
        PRAGMA(unroll(X::TILES <= 16 ? 8 : 1))
        for (int step = 0; step < (X::TILES + 1) / 2; step++) {
            Tile second = 2 * step + 1 < X::TILES ? x(2 * step + 1) : Tile{};
            Fragments weights = fragments_at<MIX_PARTS>(matrix, tiles, step, first_tile);
            add_inputs<MIX_PARTS>(y, x(2 * step), second, weights);
        }
    }
};

template <class X> struct PlainTerm {
    const X &x;
    int first_source_tile;

    template <int N> DEVICE void add_to(Held<N> &y, int first_tile, int) const {
        EACH(tile, Held<N>::TILES) {
            Tile from = x(first_source_tile + first_tile + tile);
            EACH(p, 4)
                EACH(j, 2) y.tiles[tile].v[p][j] += from.v[p][j];
        }
    }
};

template <class X> DEVICE MatrixTerm<X> times(const X &x, const float *matrix) {
    return {x, matrix};
}

template <class X> DEVICE PlainTerm<X> plus(const X &x, int first_tile) { return {x, first_tile}; }

template <int N> DEVICE Held<N> biases(const float *bias) {
    return hold(lazy<N>([bias](int tile) { return by_channel(bias, tile); }));
}

// The sum of a bias and terms. It reads each source once, so those may be lazy.
template <int N, class... Terms> DEVICE Held<N> mix(const float *bias, Terms... terms) {
    Held<N> y = biases<N>(bias);
    (terms.add_to(y, 0, Held<N>::TILES), ...);
    return y;
}

// The same, a tile at a time.
template <int N, class... Terms> DEVICE auto lazy_mix(const float *bias, Terms... terms) {
    return lazy<N>([=](int tile) {
        Held<8> y = biases<8>(bias + 8 * tile);
        (terms.add_to(y, tile, Held<N>::TILES), ...);
        return y(0);
    });
}

// Reads the warp's pixels, and multiplies them by a matrix as they come. An invalid pixel gets the
// result `blank`, and 1 in `marks`.
template <int N>
DEVICE Held<N> project(const Lines &lines, const Recipe &recipe, const float *bias,
                       const float *blank, const float *matrix, Held<1> &marks) {
    Held<N> y = biases<N>(bias);
    unsigned invalid = read_spectra(lines, recipe, [&](int, int step, const float (&x)[SLOTS]) {
        Tile first = make_tile([&](int p, int j) { return x[4 * p + j]; });
        Tile second = make_tile([&](int p, int j) { return x[4 * p + 2 + j]; });
        Fragments weights = fragments_at<PROJECTION_PARTS>(matrix, Held<N>::TILES, step, 0);
        add_inputs<PROJECTION_PARTS>(y, first, second, weights);
    });
    if (invalid) {
        EACH(tile, Held<N>::TILES) {
            Tile other = by_channel(blank, tile);
            EACH(p, 4)
                EACH(j, 2)
                    if (invalid >> p & 1) y.tiles[tile].v[p][j] = other.v[p][j];
        }
    }
    __syncwarp();
    marks.tiles[0] = make_tile([&](int p, int) { return (float)(invalid >> p & 1); });
    return y;
}
