// Rings of lines, and the layers that look at a pixel's neighbours through them.
//
// A result that a later stage reads keeps its last lines in device memory, so no line is computed
// twice. All rings have the same depth, and lie side by side in each of their lines.

constexpr int MARGIN = 16; // pixels on both sides of a line, whose contents reach no output

struct Rings {
    float *data;
    long long lines_done; // before this batch
    int line_mask;        // the depth, a power of two, less one
    int channels;         // of all rings
    int pitch;            // pixels in a line, with its margins
};

// The pixels of a quad, in the line that a stage is at.
struct Place {
    long long line;
    int first;
    int spacing;
    DEVICE int pixel(int p) const { return first + spacing * p; }
};

// The first stage has adjacent pixels in a quad, as it loads them. In the others a warp's accesses
// to a ring are contiguous if neighbouring quads have neighbouring pixels.
DEVICE Place place_of(const Rings &rings, int lag, bool is_first_stage) {
    int first = WARP * warp_in_line() + (is_first_stage ? 4 * quad() : quad());
    return {rings.lines_done + line_in_batch() - lag, first, is_first_stage ? 1 : 8};
}

// One result's ring. A line of it is [tile][pixel][channel], in whole pairs of channels.
template <int N> struct Ring {
    static constexpr int PAIRS = (N + 1) / 2;
    const Rings &rings;
    int first_channel;

    DEVICE float2 *pair_at(long long line, int pixel, int tile, int pair) const {
        long long row = (line & rings.line_mask) * rings.channels + first_channel + 8 * tile;
        int pairs = PAIRS - 4 * tile < 4 ? PAIRS - 4 * tile : 4;
        return (float2 *)(rings.data + row * rings.pitch) + (MARGIN + pixel) * pairs + pair;
    }

    DEVICE bool is_own(int tile) const { return 4 * tile + quad_lane() < PAIRS; }

    DEVICE Tile load(const Place &at, int tile, int down, int across) const {
        float2 pairs[4] = {};
        EACH(p, 4) {
            const float2 *from = pair_at(at.line + down, at.pixel(p) + across, tile, quad_lane());
            if (is_own(tile)) pairs[p] = __ldg(from);
        }
        return make_tile([&](int p, int j) { return j ? pairs[p].y : pairs[p].x; });
    }
};

template <int N> DEVICE auto load(Ring<N> ring, const Place &at) {
    return lazy<N>([ring, at](int tile) { return ring.load(at, tile, 0, 0); });
}

template <int N, class X> DEVICE void store(Ring<N> ring, const Place &at, const X &x) {
    EACH(tile, X::TILES) {
        Tile from = x(tile);
        EACH(p, 4) {
            float2 *to = ring.pair_at(at.line, at.pixel(p), tile, quad_lane());
            if (ring.is_own(tile)) *to = float2{from.v[p][0], from.v[p][1]};
        }
    }
}

// `weights` is [tile][the bias, then each tap][channel].
template <int RADIUS, int DILATION, int N>
DEVICE auto depthwise(Ring<N> ring, const Place &at, const float *weights) {
    constexpr int SIDE = 2 * RADIUS + 1;
    return lazy<N>([ring, at, weights](int tile) {
        const float *own = weights + 8 * (1 + SIDE * SIDE) * tile;
        Tile sums = by_channel(own, 0);
        ROLLED for (int down = 0; down < SIDE; down++) {
            EACH(across, SIDE) {
                Tile weight = by_channel(own, 1 + SIDE * down + across);
                Tile from =
                    ring.load(at, tile, DILATION * (down - RADIUS), DILATION * (across - RADIUS));
                EACH(p, 4)
                    EACH(j, 2) sums.v[p][j] += weight.v[p][j] * from.v[p][j];
            }
        }
        return sums;
    });
}

// The squared distance in a guide between one pixel and a neighbour.
template <int G>
DEVICE float contrast(Ring<G> guide, long long line, int pixel, int down, int across) {
    float sum = 0;
    EACH(i, Ring<G>::PAIRS) {
        float2 centre = __ldg(guide.pair_at(line, pixel, i / 4, i % 4));
        float2 other = __ldg(guide.pair_at(line + down, pixel + across, i / 4, i % 4));
        sum += (other.x - centre.x) * (other.x - centre.x);
        if (2 * i + 1 < G) sum += (other.y - centre.y) * (other.y - centre.y);
    }
    return sum;
}

// One pass of the window that stops at edges. `rates` holds the decay and the edge stop. Each lane
// of a quad weighs the taps of one pixel.
template <int RADIUS, bool IS_DOWN, int N, int G>
DEVICE Held<N> edge_sum(Ring<N> ring, Ring<G> guide, const Place &at, const float *rates) {
    float2 rate = __ldg((const float2 *)rates);
    Held<N> sums = {};
    EACH(tap, 2 * RADIUS + 1) {
        int down = IS_DOWN ? tap - RADIUS : 0;
        int across = IS_DOWN ? 0 : tap - RADIUS;
        float squares = contrast(guide, at.line, at.pixel(quad_lane()), down, across);
        float own = __expf(-rate.x * fabsf((float)(tap - RADIUS)) - rate.y * squares);
        float weights[4];
        EACH(p, 4) weights[p] = from_quad_lane(own, p);
        EACH(tile, Held<N>::TILES) {
            Tile from = ring.load(at, tile, down, across);
            EACH(p, 4)
                EACH(j, 2) sums.tiles[tile].v[p][j] += weights[p] * from.v[p][j];
        }
    }
    return sums;
}
