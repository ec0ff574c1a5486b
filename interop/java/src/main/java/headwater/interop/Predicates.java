package headwater.interop;

import java.util.ArrayList;
import java.util.List;
import org.apache.paimon.predicate.Predicate;
import org.apache.paimon.predicate.PredicateBuilder;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.paimon.types.RowType;

/** Builds a predicate from {@code {"column": ..., "operator": ..., "values": [...]}}. */
final class Predicates {
    private Predicates() {}

    static Predicate parse(JsonNode where, RowType type) {
        PredicateBuilder builder = new PredicateBuilder(type);
        int column = builder.indexOf(where.get("column").asText());
        List<Object> values = new ArrayList<>();
        where.get("values").forEach(v -> values.add(Values.parse(v, type.getTypeAt(column))));
        return switch (where.get("operator").asText()) {
            case "=" -> builder.equal(column, values.get(0));
            case "<>" -> builder.notEqual(column, values.get(0));
            case "<" -> builder.lessThan(column, values.get(0));
            case ">" -> builder.greaterThan(column, values.get(0));
            case "BETWEEN" -> builder.between(column, values.get(0), values.get(1));
            case "IN" -> builder.in(column, values);
            case "IS NULL" -> builder.isNull(column);
            default -> throw new IllegalArgumentException("unknown operator in " + where);
        };
    }
}
