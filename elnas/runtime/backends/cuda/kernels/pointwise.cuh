// The other layers that read a single pixel; runtime/model/layers.py says what they compute.

// A NaN in `value` propagates, so that overflow is never hidden.
DEVICE float larger(float bound, float value) { return bound > value ? bound : value; }
DEVICE float smaller(float bound, float value) { return bound < value ? bound : value; }

template <class X, class F> DEVICE Pixels sum_of(const X &x, F f) {
    return reduce(x, 0, f, [](float a, float b) { return a + b; });
}

template <class X, class F> DEVICE Pixels least_of(const X &x, F f) {
    return reduce(x, infinity(), f, [](float a, float b) { return smaller(a, b); });
}

template <class X> DEVICE Pixels largest(const X &x) {
    auto itself = [](float value, int, int) { return value; };
    return reduce(x, -infinity(), itself, [](float a, float b) { return larger(a, b); });
}

template <class X> DEVICE auto relu(const X &x) {
    return each(x, [](float value, int) { return larger(0, value); });
}

template <class X> DEVICE auto sigmoid(const X &x) {
    return each(x, [](float value, int) { return __fdividef(1, 1 + __expf(-value)); });
}

template <class X> DEVICE auto absolute(const X &x) {
    return each(x, [](float value, int) { return fabsf(value); });
}

template <class X> DEVICE auto logarithm(const X &x, const float *limits) {
    float low = __ldg(limits);
    float high = __ldg(limits + 1);
    return each(x, [=](float value, int) { return __logf(smaller(high, larger(low, value))); });
}

template <class X> DEVICE Held<1> brightness(const X &x, const float *darkest) {
    Pixels gauge = last_channel(x);
    EACH(p, 4) gauge.v[p] = larger(__ldg(darkest), 1 + gauge.v[p]);
    return one_channel(gauge);
}

template <class X, class Y> DEVICE auto divide(const X &x, const Y &divisor) {
    Pixels factor = last_channel(divisor);
    EACH(p, 4) factor.v[p] = __fdividef(1, factor.v[p]);
    return each(x, [factor](float value, int p) { return value * factor.v[p]; });
}

template <class X, class Y> DEVICE auto product(const X &x, const Y &y) {
    return lazy<X::CHANNELS>([&x, &y](int tile) {
        Tile first = x(tile);
        Tile second = y(tile);
        return make_tile([&](int p, int j) { return first.v[p][j] * second.v[p][j]; });
    });
}

template <class X> DEVICE Held<1> squared_length(const X &x) {
    return one_channel(sum_of(x, [](float value, int, int) { return value * value; }));
}

template <class X> DEVICE Held<1> minimum(const X &x) {
    return one_channel(least_of(x, [](float value, int, int) { return value; }));
}

// `terms` holds a negated rate and a weight for each Gaussian.
template <class X> DEVICE auto gaussians(const X &x, const float *terms, int count) {
    return lazy<X::CHANNELS>([&x, terms, count](int tile) {
        Tile distances = x(tile);
        Tile sums = {};
        ROLLED for (int i = 0; i < count; i++) {
            float2 term = __ldg((const float2 *)terms + i);
            EACH(p, 4)
                EACH(j, 2) sums.v[p][j] += term.y * __expf(term.x * distances.v[p][j]);
        }
        return sums;
    });
}

template <class X> DEVICE Held<X::CHANNELS> votes(const X &x) {
    Pixels most = largest(x);
    // The bound keeps the channels finite that only fill a tile.
    auto root = [&](float value, int p) { return __expf(smaller(0, value - most.v[p])); };
    auto roots = hold(each(x, root));
    Pixels squares = sum_of(roots, [](float value, int, int) { return value * value; });
    return hold(each(roots, [&](float value, int p) { return value * rsqrtf(squares.v[p]); }));
}
