// The twin of reference/dilated.py: a thread for each kernel of each group, on each sequence.
#include "common.cuh"

enum { TAPS = 9, POOLINGS = 4, MIX = 3 };

KERNEL(dilated_features, Matrix x; Level offsets; Matrix groups; Matrix kernels; Matrix out) {
    const Index width = it.kernels.columns / (TAPS + 1);
    EACH_IN_GRID(entry, it.out.rows * it.groups.rows * width) {
        const Index kernel = entry % width, group = entry / width % it.groups.rows;
        const Index sequence = entry / width / it.groups.rows;
        const Index first = it.offsets(sequence), length = it.offsets(sequence + 1) - first;
        const real stated = it.groups(group, 0);
        const Index dilation = stated >= length ? length : stated >= real(0.5) ? Index(stated + real(0.5)) : 0;
        const Index margin = TAPS / 2 * dilation, middle = (length - 1) / 2;
        const Index trim = it.groups(group, 2) > real(0.5) ? (margin < middle ? margin : middle) : 0;
        const Index steps = dilation ? length - 2 * trim : 0;
        const bool is_differenced = it.groups(group, 1) > real(0.5);
        const auto signal = [&](Index step) {
            real sum = 0;
            for (Index channel = 0; channel < it.x.columns; channel++)
                if (const real weight = it.groups(group, MIX + channel); weight != 0)
                    sum += weight * it.x(first + step, channel);
            return sum;
        };
        const real share = real(1) / (steps ? steps : 1);
        real count = 0, excess = 0, places = 0, run = 0, longest = 0;
        for (Index step = 0; step < steps; step++) {
            real response = it.kernels(group, TAPS * width + kernel);
            for (Index tap = 0, at = trim + step - margin; tap < TAPS; tap++, at += dilation) {
                if (at < Index(is_differenced) || at >= length) continue;
                const real value = is_differenced ? signal(at) - signal(at - 1) : signal(at);
                response += it.kernels(group, tap * width + kernel) * value;
            }
            const real positive = greater(response, real(0)), above = positive > 1 ? 1 : positive;
            count += above, excess += positive, places += above * ((step + real(0.5)) * share - real(0.5));
            run = run * above + above, longest = greater(longest, run);
        }
        const Index column = group * POOLINGS * width + kernel;
        it.out(sequence, column) = count * share;
        it.out(sequence, column + width) = excess / (count + 1);
        it.out(sequence, column + 2 * width) = places / (count + 1);
        it.out(sequence, column + 3 * width) = longest * share;
    }
}
