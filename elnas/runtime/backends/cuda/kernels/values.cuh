// A layer's result for a warp's pixels, in tiles of eight channels.
//
// Whatever has CHANNELS, TILES and a call `x(tile)` is a value. A `Held` one lies in registers, or
// in local memory if it is wide. A `Lazy` one computes a tile when it is asked, which is how the
// kernel machine goes through its support vectors without storing anything for them. Channels that
// only fill the last tile hold finite numbers, and have no weight anywhere.

// Of four pixels, the channels 2 * quad_lane() and the next.
struct Tile {
    float v[4][2];
};

// A number for each of the quad's pixels, the same in its four lanes.
struct Pixels {
    float v[4];
};

template <int N> struct Held {
    static constexpr int CHANNELS = N;
    static constexpr int TILES = (N + 7) / 8;
    Tile tiles[TILES];
    DEVICE Tile operator()(int tile) const { return tiles[tile]; }
};

template <int N, class Compute> struct Lazy {
    static constexpr int CHANNELS = N;
    static constexpr int TILES = (N + 7) / 8;
    Compute compute;
    DEVICE Tile operator()(int tile) const { return compute(tile); }
};

template <int N, class Compute> DEVICE Lazy<N, Compute> lazy(Compute compute) { return {compute}; }

template <class X> DEVICE Held<X::CHANNELS> hold(const X &x) {
    Held<X::CHANNELS> held;
    EACH(tile, X::TILES) held.tiles[tile] = x(tile);
    return held;
}

DEVICE int channel_of(int tile, int j) { return 8 * tile + 2 * quad_lane() + j; }

// Returns the tile with `f(pixel, j)` in each place.
template <class F> DEVICE Tile make_tile(F f) {
    Tile tile;
    EACH(p, 4)
        EACH(j, 2) tile.v[p][j] = f(p, j);
    return tile;
}

// Returns this lane's two channels of an array, for every pixel alike.
DEVICE Tile by_channel(const float *numbers, int tile) {
    float2 pair = __ldg((const float2 *)(numbers + channel_of(tile, 0)));
    return make_tile([&](int, int j) { return j ? pair.y : pair.x; });
}

// N channels of x, from the start of one of its tiles on.
template <int N, class X> DEVICE auto channels(const X &x, int first_tile) {
    return lazy<N>([&x, first_tile](int tile) { return x(first_tile + tile); });
}

// Applies `f(number, pixel)` to each of x's numbers.
template <class X, class F> DEVICE auto each(const X &x, F f) {
    return lazy<X::CHANNELS>([&x, f](int tile) {
        Tile from = x(tile);
        return make_tile([&](int p, int j) { return f(from.v[p][j], p); });
    });
}

// Joins `f(number, pixel, channel)` over each pixel's channels.
template <class X, class F, class Join>
DEVICE Pixels reduce(const X &x, float neutral, F f, Join join) {
    Pixels result = {{neutral, neutral, neutral, neutral}};
    EACH(tile, X::TILES) {
        Tile from = x(tile);
        EACH(j, 2) {
            int channel = channel_of(tile, j);
            if (channel >= X::CHANNELS) continue;
            EACH(p, 4) result.v[p] = join(result.v[p], f(from.v[p][j], p, channel));
        }
    }
    EACH(p, 4) result.v[p] = across_quad(result.v[p], join);
    return result;
}

template <class X> DEVICE Pixels last_channel(const X &x) {
    constexpr int LAST = X::CHANNELS - 1;
    Tile tile = x(LAST / 8);
    Pixels result;
    EACH(p, 4) result.v[p] = from_quad_lane(tile.v[p][LAST % 2], LAST % 8 / 2);
    return result;
}

DEVICE Held<1> one_channel(const Pixels &pixels) {
    return {{make_tile([&](int p, int) { return pixels.v[p]; })}};
}
