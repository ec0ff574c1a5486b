package headwater.interop;

import java.math.BigDecimal;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.format.DateTimeFormatter;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.paimon.data.BinaryString;
import org.apache.paimon.data.DataGetters;
import org.apache.paimon.data.Decimal;
import org.apache.paimon.data.GenericArray;
import org.apache.paimon.data.GenericMap;
import org.apache.paimon.data.GenericRow;
import org.apache.paimon.data.InternalArray;
import org.apache.paimon.data.InternalMap;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.data.Timestamp;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.paimon.types.ArrayType;
import org.apache.paimon.types.DataType;
import org.apache.paimon.types.DecimalType;
import org.apache.paimon.types.MapType;
import org.apache.paimon.types.RowType;
import org.apache.paimon.utils.InternalRowUtils;

/** Converts between Paimon's values and the plain form that engines/values.py defines. */
final class Values {
    private static final long NANOS_PER_MILLI = 1_000_000;

    private Values() {}

    static GenericRow parseRow(JsonNode fields, RowType type) {
        GenericRow row = new GenericRow(type.getFieldCount());
        for (int i = 0; i < type.getFieldCount(); i++) {
            row.setField(i, parse(fields.required(i), type.getTypeAt(i)));
        }
        return row;
    }

    static Object parse(JsonNode value, DataType type) {
        if (value.isNull()) {
            return null;
        }
        String text = value.asText();
        return switch (type.getTypeRoot()) {
            case BOOLEAN -> value.asBoolean();
            case TINYINT -> Byte.valueOf(text);
            case SMALLINT -> Short.valueOf(text);
            case INTEGER -> Integer.valueOf(text);
            case BIGINT -> Long.valueOf(text);
            case FLOAT -> Float.valueOf(text);
            case DOUBLE -> Double.valueOf(text);
            case DECIMAL -> parseDecimal(text, (DecimalType) type);
            case CHAR, VARCHAR -> BinaryString.fromString(text);
            case BINARY, VARBINARY -> HexFormat.of().parseHex(text);
            case DATE -> (int) LocalDate.parse(text).toEpochDay();
            case TIME_WITHOUT_TIME_ZONE ->
                    (int) (LocalTime.parse(text).toNanoOfDay() / NANOS_PER_MILLI);
            case TIMESTAMP_WITHOUT_TIME_ZONE, TIMESTAMP_WITH_LOCAL_TIME_ZONE ->
                    Timestamp.fromLocalDateTime(LocalDateTime.parse(text));
            case ARRAY -> parseArray(value, (ArrayType) type);
            case MAP -> parseMap(value, (MapType) type);
            case ROW -> parseRow(value, (RowType) type);
            default -> throw new IllegalArgumentException("unsupported type " + type);
        };
    }

    private static Decimal parseDecimal(String text, DecimalType type) {
        return Decimal.fromBigDecimal(new BigDecimal(text), type.getPrecision(), type.getScale());
    }

    private static GenericArray parseArray(JsonNode elements, ArrayType type) {
        List<Object> parsed = new ArrayList<>();
        elements.forEach(element -> parsed.add(parse(element, type.getElementType())));
        return new GenericArray(parsed.toArray());
    }

    private static GenericMap parseMap(JsonNode pairs, MapType type) {
        Map<Object, Object> parsed = new LinkedHashMap<>();
        for (JsonNode pair : pairs) {
            parsed.put(
                    parse(pair.get(0), type.getKeyType()), parse(pair.get(1), type.getValueType()));
        }
        return new GenericMap(parsed);
    }

    static List<Object> renderRow(InternalRow row, RowType type) {
        List<Object> fields = new ArrayList<>();
        for (int i = 0; i < type.getFieldCount(); i++) {
            fields.add(renderAt(row, i, type.getTypeAt(i)));
        }
        return fields;
    }

    private static Object renderAt(DataGetters values, int position, DataType type) {
        if (values.isNullAt(position)) {
            return null;
        }
        Object value = InternalRowUtils.get(values, position, type);
        return switch (type.getTypeRoot()) {
            case BOOLEAN, TINYINT, SMALLINT, INTEGER, BIGINT -> value;
            // Jackson spells NaN and the infinities as strings, as the plain form does.
            case FLOAT, DOUBLE -> ((Number) value).doubleValue();
            case DECIMAL -> ((Decimal) value).toBigDecimal().toPlainString();
            case CHAR, VARCHAR -> value.toString();
            case BINARY, VARBINARY -> HexFormat.of().formatHex((byte[]) value);
            case DATE -> LocalDate.ofEpochDay((int) value).toString();
            case TIME_WITHOUT_TIME_ZONE ->
                    LocalTime.ofNanoOfDay((int) value * NANOS_PER_MILLI)
                            .format(DateTimeFormatter.ISO_LOCAL_TIME);
            case TIMESTAMP_WITHOUT_TIME_ZONE, TIMESTAMP_WITH_LOCAL_TIME_ZONE ->
                    ((Timestamp) value)
                            .toLocalDateTime()
                            .format(DateTimeFormatter.ISO_LOCAL_DATE_TIME);
            case ARRAY -> renderArray((InternalArray) value, ((ArrayType) type).getElementType());
            case MAP -> renderMap((InternalMap) value, (MapType) type);
            case ROW -> renderRow((InternalRow) value, (RowType) type);
            default -> throw new IllegalArgumentException("unsupported type " + type);
        };
    }

    private static List<Object> renderArray(InternalArray array, DataType elementType) {
        List<Object> elements = new ArrayList<>();
        for (int i = 0; i < array.size(); i++) {
            elements.add(renderAt(array, i, elementType));
        }
        return elements;
    }

    private static List<List<Object>> renderMap(InternalMap map, MapType type) {
        List<Object> keys = renderArray(map.keyArray(), type.getKeyType());
        List<Object> values = renderArray(map.valueArray(), type.getValueType());
        List<List<Object>> pairs = new ArrayList<>();
        for (int i = 0; i < keys.size(); i++) {
            pairs.add(Arrays.asList(keys.get(i), values.get(i)));
        }
        pairs.sort(Comparator.comparing(pair -> pair.get(0).toString()));
        return pairs;
    }
}
