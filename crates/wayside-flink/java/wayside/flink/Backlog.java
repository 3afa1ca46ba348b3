package wayside.flink;

import java.util.ArrayDeque;

/**
 * The pages that have arrived since the last watermark.
 *
 * <p>Watermarks come by the wall clock, so there can be tens of megabytes between two. Handed over at once, they leave
 * the CPU's caches between each copy and the next. So the sequencer takes a few pages, and advances as far as the
 * others allow.
 */
final class Backlog {
    private record Entry(byte[] page, long earliestMs) {}

    private final ArrayDeque<Entry> pages = new ArrayDeque<>();
    /** Those pages behind which none has an event as early. So their times rise, and the first has the least. */
    private final ArrayDeque<Entry> earliest = new ArrayDeque<>();

    /** Drops a page without events. */
    void add(byte[] page) {
        Page.earliestMs(page).ifPresent(timeMs -> {
            while (!earliest.isEmpty() && earliest.getLast().earliestMs >= timeMs) {
                earliest.removeLast();
            }
            pages.add(new Entry(page, timeMs));
            earliest.add(pages.getLast());
        });
    }

    boolean isEmpty() {
        return pages.isEmpty();
    }

    /** Removes the page that arrived first. */
    byte[] take() {
        Entry first = pages.remove();
        if (first == earliest.getFirst()) {
            earliest.remove();
        }
        return first.page;
    }

    /** The watermark, or else the last time before all events that are left. */
    long limit(long watermarkMs) {
        return isEmpty() ? watermarkMs : Math.min(watermarkMs, earliest.getFirst().earliestMs - 1);
    }
}
