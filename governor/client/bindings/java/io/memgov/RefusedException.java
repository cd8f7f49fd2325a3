package io.memgov;

import java.io.IOException;

/** memgovd answered with an error. */
public final class RefusedException extends IOException {
    private static final long serialVersionUID = 1;

    private final String error;

    RefusedException(String error, Object detail) {
        super(detail == null ? error : error + ": " + detail);
        this.error = error;
    }

    /** Its name in the protocol, such as "TooLarge", "UnknownPool" or "LimitExceeded". */
    public String error() {
        return error;
    }
}
