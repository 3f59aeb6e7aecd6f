// The converter alone: stored lines to the float32 pixels that TensorRT takes.

struct ConvertJob {
    Lines lines;
    Recipe recipe;
    const float *means; // of an invalid pixel
    float *pixels;      // [lines, cols, bands]
    bool *invalid;      // [lines, cols]
    int cols;
    int bands;
};

KERNEL convert(const __grid_constant__ ConvertJob job) {
    if (line_in_batch() >= job.lines.count) return;
    int first_column = WARP * warp_in_line() + 4 * quad();
    long long first_pixel = (long long)line_in_batch() * job.cols + first_column;
    auto each_value = [&](int step, auto work) {
        EACH(i, SLOTS) {
            int band = first_band(step) + i % 4;
            if (first_column + i / 4 < job.cols && band < job.bands) {
                work(i, band, job.pixels[(first_pixel + i / 4) * job.bands + band]);
            }
        }
    };
    unsigned invalid = read_spectra(
        job.lines, job.recipe, [&](int reading, int step, const float (&values)[SLOTS]) {
            each_value(step, [&](int i, int, float &to) { to = (reading ? to : 0) + values[i]; });
        });
    ROLLED for (int step = 0; invalid && step < job.recipe.steps; step++) {
        each_value(step, [&](int i, int band, float &to) {
            if (invalid >> i / 4 & 1) to = job.means[band];
        });
    }
    if (first_column + quad_lane() < job.cols) {
        job.invalid[first_pixel + quad_lane()] = invalid >> quad_lane() & 1;
    }
}

// For a patch-mode model: copies the window around each of some pixels of a converted tile.
struct GatherJob {
    const float *tile; // [rows, cols, bands]
    float *patches;    // [count, side, side, bands]
    int cols;
    int bands;
    int side;
    int first; // of the tile's output pixels, in reading order
    int count;
};

// A warp copies one row of one patch.
KERNEL gather(const __grid_constant__ GatherJob job) {
    int patch = warp_in_line();
    int down = line_in_batch();
    if (patch >= job.count || down >= job.side) return;
    int inner_cols = job.cols - job.side + 1;
    long long row = (job.first + patch) / inner_cols + down;
    const float *from = job.tile + (row * job.cols + (job.first + patch) % inner_cols) * job.bands;
    int length = job.side * job.bands;
    float *to = job.patches + ((long long)patch * job.side + down) * length;
    for (int i = lane(); i < length; i += WARP) to[i] = from[i];
}
