// From scores to classes, confidence and probabilities; and what every stage is given.

// Each array is [lines of the batch, cols]. Lines that complete nothing are left as they are.
struct Outputs {
    int *classes;
    float *confidence;
    float *novelty;
    bool *invalid;
    float *probabilities; // with an axis of classes; or null
    int cols;
    int first_pixel; // of a line, after its halo
};

struct Job {
    Lines lines;
    Recipe recipe;
    Rings rings;
    Outputs outputs;
    const float *weights;
    const float *projection;
};

// A stage that lags this many lines has nothing to do until twice as many have come.
DEVICE bool is_idle(const Job &job, int lag) {
    return line_in_batch() >= job.lines.count || job.rings.lines_done + line_in_batch() < 2 * lag;
}

// Returns a pixel's index in the outputs, or -1 if it belongs to the halo.
DEVICE long long output_index(const Outputs &outputs, int pixel) {
    int column = pixel - outputs.first_pixel;
    bool is_inside = column >= 0 && column < outputs.cols;
    return is_inside ? (long long)line_in_batch() * outputs.cols + column : -1;
}

template <class X> DEVICE void write_probabilities(const Outputs &to, const Place &at, const X &x) {
    EACH(tile, X::TILES) {
        Tile from = x(tile);
        EACH(p, 4)
            EACH(j, 2) {
                long long index = output_index(to, at.pixel(p));
                int channel = channel_of(tile, j);
                if (index >= 0 && channel < X::CHANNELS) {
                    to.probabilities[index * X::CHANNELS + channel] = from.v[p][j];
                }
            }
    }
}

// Writes each pixel's first best class. The scores may have spare channels after the classes.
template <int CLASSES, class Scores, class Novelty, class Marks>
DEVICE void output(const Outputs &to, const Place &at, const Scores &all_scores,
                   const Novelty &novelty, const Marks &marks, const float *inverse_temperature) {
    auto scores = channels<CLASSES>(all_scores, 0);
    Pixels best = largest(scores);
    Pixels chosen = least_of(scores, [&](float score, int p, int channel) {
        return (float)(score == best.v[p] ? channel : CLASSES - 1);
    });
    float sharpness = __ldg(inverse_temperature);
    auto power = [&](float score, int p) { return __expf((score - best.v[p]) * sharpness); };
    Pixels confidence = sum_of(scores, [&](float score, int p, int) { return power(score, p); });
    EACH(p, 4) confidence.v[p] = __fdividef(1, confidence.v[p]);
    Pixels distance = last_channel(novelty);
    Pixels is_invalid = last_channel(marks);
    if (to.probabilities) {
        auto share = [&](float score, int p) { return power(score, p) * confidence.v[p]; };
        write_probabilities(to, at, each(scores, share));
    }
    long long index = output_index(to, at.pixel(quad_lane()));
    if (index < 0) return;
    to.classes[index] = (int)own_of_four(chosen.v);
    to.confidence[index] = own_of_four(confidence.v);
    to.novelty[index] = own_of_four(distance.v);
    to.invalid[index] = own_of_four(is_invalid.v) != 0;
}
