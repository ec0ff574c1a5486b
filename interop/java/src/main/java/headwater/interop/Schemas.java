package headwater.interop;

import java.lang.reflect.Method;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.paimon.CoreOptions;
import org.apache.paimon.catalog.Catalog;
import org.apache.paimon.options.ConfigOption;
import org.apache.paimon.schema.Schema;
import org.apache.paimon.schema.SchemaChange;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.types.DataField;

/** Creates, alters and describes tables. */
final class Schemas {
    private Schemas() {}

    static Void create(Request request) throws Exception {
        Schema.Builder schema = Schema.newBuilder();
        for (JsonNode column : request.get("columns")) {
            schema.column(column.get("name").asText(), Release.parseType(column.get("type")));
        }
        schema.primaryKey(request.textList("key"))
                .partitionKeys(request.textList("partition"))
                .options(request.textMap("options"));
        request.catalog().createDatabase(request.text("database"), true);
        request.catalog().createTable(request.identifier(), schema.build(), false);
        return null;
    }

    static Void alter(Request request) throws Exception {
        request.catalog().alterTable(request.identifier(), change(request), false);
        return null;
    }

    static Map<String, Object> describe(FileStoreTable table) {
        Map<String, String> columns = new LinkedHashMap<>();
        for (DataField field : table.rowType().getFields()) {
            columns.put(field.name(), field.type().asSQLString());
        }
        return Map.of(
                "columns", columns,
                "key", table.primaryKeys(),
                "partition", table.partitionKeys());
    }

    /** The tables of each database. */
    static Map<String, List<String>> list(Catalog catalog) throws Exception {
        Map<String, List<String>> tables = new LinkedHashMap<>();
        for (String database : catalog.listDatabases()) {
            tables.put(database, catalog.listTables(database).stream().sorted().toList());
        }
        return tables;
    }

    /** The table's comment under the empty name, and those of its columns. */
    static Map<String, String> comments(FileStoreTable table) {
        Map<String, String> comments = new LinkedHashMap<>();
        comments.put("", table.comment().orElse(null));
        table.rowType().getFields().forEach(f -> comments.put(f.name(), f.description()));
        return comments;
    }

    private static SchemaChange change(Request request) {
        String name = request.text("name");
        String change = request.text("change");
        return switch (change) {
            case "add" -> SchemaChange.addColumn(name, Release.parseType(request.get("to")));
            case "drop" -> SchemaChange.dropColumn(name);
            case "rename" -> SchemaChange.renameColumn(name, request.text("to"));
            case "retype" ->
                    SchemaChange.updateColumnType(name, Release.parseType(request.get("to")));
            case "set" -> SchemaChange.setOption(name, request.text("to"));
            default -> throw new IllegalArgumentException("unknown change " + change);
        };
    }

    /** The keys of {@code CoreOptions}, older spellings included, and the type of each. */
    static Map<String, String> coreOptions() throws ReflectiveOperationException {
        Method typeOf = ConfigOption.class.getDeclaredMethod("getClazz");
        typeOf.setAccessible(true);
        Map<String, String> types = new LinkedHashMap<>();
        for (ConfigOption<?> option : CoreOptions.getOptions()) {
            Class<?> type = (Class<?>) typeOf.invoke(option);
            String name = type.isEnum() ? "enum" : type.getSimpleName();
            types.put(option.key(), name);
            option.fallbackKeys().forEach(older -> types.put(older.getKey(), name));
        }
        return types;
    }
}
