package io.memgov;

import java.io.IOException;
import java.util.HashMap;
import java.util.Map;
import java.util.StringJoiner;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** The JSON of calls and replies. The JDK has no parser, and the jar is to need no other. */
final class Json {
    private static final Pattern WORD = Pattern.compile("[\\w.+-]+");
    private static final Pattern INTEGER = Pattern.compile("-?\\d+");

    private final String text;
    private int position;

    private Json(String text) {
        this.text = text;
    }

    /** Takes maps, strings, numbers and booleans. */
    static String write(Object value) {
        if (value instanceof Map<?, ?> map) {
            StringJoiner object = new StringJoiner(",", "{", "}");
            map.forEach((key, member) -> object.add(write(key) + ":" + write(member)));
            return object.toString();
        }
        if (!(value instanceof String string)) {
            return value.toString();
        }
        StringBuilder quoted = new StringBuilder("\"");
        for (char c : string.toCharArray()) {
            quoted.append(c < ' ' || c == '"' || c == '\\' ? String.format("\\u%04x", (int) c) : c);
        }
        return quoted.append('"').toString();
    }

    /** Gives maps, strings, longs and booleans. No reply that is used has others: they are null. */
    static Map<?, ?> readObject(String text) throws IOException {
        try {
            return (Map<?, ?>) new Json(text).value();
        } catch (IndexOutOfBoundsException | IllegalArgumentException | ClassCastException bad) {
            throw new IOException("memgovd sent something that is not a JSON object", bad);
        }
    }

    /** Takes the character if it is the next, after any blanks and separators. */
    private boolean take(char wanted) {
        while (" \t\r\n,:".indexOf(text.charAt(position)) >= 0) {
            position++;
        }
        boolean found = text.charAt(position) == wanted;
        position += found ? 1 : 0;
        return found;
    }

    private Object value() {
        if (take('{')) {
            Map<Object, Object> object = new HashMap<>();
            while (!take('}')) {
                object.put(value(), value());
            }
            return object;
        }
        if (take('[')) {
            while (!take(']')) {
                value();
            }
            return null;
        }
        return take('"') ? string() : word();
    }

    private String string() {
        StringBuilder string = new StringBuilder();
        for (char c; (c = text.charAt(position++)) != '"'; ) {
            string.append(c == '\\' ? escaped() : c);
        }
        return string.toString();
    }

    private char escaped() {
        char c = text.charAt(position++);
        if (c == 'u') {
            position += 4;
            return (char) Integer.parseInt(text.substring(position - 4, position), 16);
        }
        int control = "bfnrt".indexOf(c);
        return control < 0 ? c : "\b\f\n\r\t".charAt(control);
    }

    private Object word() {
        Matcher matcher = WORD.matcher(text).region(position, text.length());
        if (!matcher.lookingAt()) {
            throw new IllegalArgumentException("at " + position);
        }
        position = matcher.end();
        String word = matcher.group();
        if (word.equals("true") || word.equals("false")) {
            return Boolean.valueOf(word);
        }
        return INTEGER.matcher(word).matches() ? Long.valueOf(word) : null;
    }
}
