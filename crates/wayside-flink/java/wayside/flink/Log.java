package wayside.flink;

import java.io.IOException;
import java.io.Serializable;

/** Events in time order, which can be read again from a position. The first position is 0. */
interface Log extends Serializable {
    /**
     * @param page the events
     * @param clockMs no later event is earlier than this
     * @param next the position behind them
     */
    record Part(byte[] page, long clockMs, long next) {}

    /** Tells it from another, in which a position would mean something else. */
    String name();

    boolean isBounded();

    /** Returns null at the end. */
    Part read(long position) throws IOException;

    /** Says that a checkpoint has all before this position. */
    default void release(long position) throws IOException {}
}
