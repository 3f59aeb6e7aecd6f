// Loads stored values of any type, byte order and layout as floats.

// Lines as their file or camera has them. `Lines` in structs.py has the same fields.
struct Lines {
    const char *data;
    long long line_stride; // strides are in bytes
    int column_stride;
    int band_stride;
    int kind; // 'u', 'i' or 'f'
    int size;
    int is_swapped;
    int is_picked; // whether they hold only the used bands
    int count;
};

// What a thread reads at once: four bands of its quad's four pixels, as [4 * pixel + band].
constexpr int SLOTS = 16;

// The bits of each size of value, and what they mean as a signed integer and as a float.
struct OneByte {
    using Word = unsigned char;
    using Signed = signed char;
    static DEVICE Word swapped(Word word) { return word; }
    static DEVICE float real(Word word) { return word; } // there is no such float
};

struct TwoBytes {
    using Word = unsigned short;
    using Signed = short;
    static DEVICE Word swapped(Word word) { return (Word)(word << 8 | word >> 8); }
    static DEVICE float real(Word word) { return from_half(word); }
};

struct FourBytes {
    using Word = unsigned;
    using Signed = int;
    static DEVICE Word swapped(Word word) { return __byte_perm(word, 0, 0x0123); }
    static DEVICE float real(Word word) { return __uint_as_float(word); }
};

struct EightBytes {
    using Word = unsigned long long;
    using Signed = long long;
    static DEVICE Word swapped(Word word) {
        Word high = FourBytes::swapped((unsigned)word);
        return high << 32 | FourBytes::swapped((unsigned)(word >> 32));
    }
    static DEVICE float real(Word word) { return (float)__longlong_as_double((long long)word); }
};

// Calls `work` with the struct above that fits the lines. All threads take the same branch, so one
// kernel serves every type at no cost for a value.
template <class Work> DEVICE void with_size(const Lines &lines, Work work) {
    switch (lines.size) {
    case 1: work(OneByte()); break;
    case 2: work(TwoBytes()); break;
    case 4: work(FourBytes()); break;
    default: work(EightBytes()); break;
    }
}

template <class Size, int N>
DEVICE void decode(const Lines &lines, typename Size::Word (&words)[N], float (&values)[N]) {
    if (lines.is_swapped) {
        EACH(i, N) words[i] = Size::swapped(words[i]);
    }
    if (lines.kind == 'u') {
        EACH(i, N) values[i] = (float)words[i];
    } else if (lines.kind == 'i') {
        EACH(i, N) values[i] = (float)(typename Size::Signed)words[i];
    } else {
        EACH(i, N) values[i] = Size::real(words[i]);
    }
}

// Four values that one instruction loads.
template <class Word> struct alignas(sizeof(Word) < 4 ? 4 * sizeof(Word) : 16) Four {
    Word words[4];
};

// Whether the values at the offsets `along` form a Four, from each of the offsets `across`.
template <class Word>
DEVICE bool are_fours(const char *line, const int (&along)[4], const int (&across)[4]) {
    int gaps = 0;
    unsigned address_bits = (unsigned)(unsigned long long)line + (unsigned)along[0];
    EACH(i, 4) gaps |= along[i] - along[0] - i * (int)sizeof(Word);
    EACH(i, 4) address_bits |= (unsigned)across[i];
    return gaps == 0 && address_bits % alignof(Four<Word>) == 0;
}

template <class Word>
DEVICE void load_words(const char *line, const int (&pixels)[4], const int (&bands)[4],
                       Word (&words)[SLOTS]) {
    if (are_fours<Word>(line, pixels, bands)) { // BIL and BSQ
        EACH(b, 4) {
            auto four = *(const Four<Word> *)(line + pixels[0] + bands[b]);
            EACH(p, 4) words[4 * p + b] = four.words[p];
        }
    } else if (are_fours<Word>(line, bands, pixels)) { // BIP
        EACH(p, 4) {
            auto four = *(const Four<Word> *)(line + pixels[p] + bands[0]);
            EACH(b, 4) words[4 * p + b] = four.words[b];
        }
    } else { // mirrored columns, gaps in the bands, and any other order
        EACH(i, SLOTS) words[i] = *(const Word *)(line + pixels[i / 4] + bands[i % 4]);
    }
}

// Loads four bands of four pixels, which lie at these offsets from `line`.
DEVICE void load_slots(const Lines &lines, const char *line, const int (&pixels)[4],
                       const int (&bands)[4], float (&values)[SLOTS]) {
    with_size(lines, [&](auto size) {
        typename decltype(size)::Word words[SLOTS];
        load_words(line, pixels, bands, words);
        decode<decltype(size)>(lines, words, values);
    });
}

DEVICE void load_pair(const Lines &lines, const char *first, const char *second,
                      float (&values)[2]) {
    with_size(lines, [&](auto size) {
        using Word = typename decltype(size)::Word;
        Word words[2] = {*(const Word *)first, *(const Word *)second};
        decode<decltype(size)>(lines, words, values);
    });
}
