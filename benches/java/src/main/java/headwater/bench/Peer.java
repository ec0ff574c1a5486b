// The Java Paimon peer's process: answers the requests that harness/engines/peer.py describes.
package headwater.bench;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.paimon.catalog.Catalog;
import org.apache.paimon.catalog.CatalogContext;
import org.apache.paimon.catalog.CatalogFactory;
import org.apache.paimon.catalog.Identifier;
import org.apache.paimon.data.BinaryString;
import org.apache.paimon.data.GenericRow;
import org.apache.paimon.disk.IOManager;
import org.apache.paimon.fs.Path;
import org.apache.paimon.schema.Schema;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.types.DataType;
import org.apache.paimon.types.DataTypeJsonParser;

public final class Peer {
  private static final ObjectMapper JSON = new ObjectMapper();

  private final Catalog catalog;
  private final IOManager spill;
  private final Map<String, FileStoreTable> tables = new HashMap<>();
  private final Map<String, Writer> writers = new HashMap<>();

  private Peer(String warehouse) throws Exception {
    catalog = CatalogFactory.createCatalog(CatalogContext.create(new Path(warehouse)));
    catalog.createDatabase("default", true);
    // The harness leaves hidden folders out of a warehouse's size.
    spill = IOManager.create(Files.createDirectories(Paths.get(warehouse, ".spill")).toString());
  }

  public static void main(String[] arguments) {
    // Paimon's thread pools would keep the JVM alive, so both ways out are explicit.
    try {
      new Peer(arguments[0]).serve();
      System.exit(0);
    } catch (Throwable error) {
      error.printStackTrace();
      System.err.println(error);
      System.exit(1);
    }
  }

  private void serve() throws Exception {
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      JsonNode request = JSON.readTree(line);
      long started = System.nanoTime();
      List<List<Object>> rows = answer(request);
      double seconds = (System.nanoTime() - started) / 1e9;
      var text = rows.stream().map(row -> row.stream().map(Object::toString).toList()).toList();
      System.out.println(JSON.writeValueAsString(Map.of("seconds", seconds, "rows", text)));
    }
  }

  private List<List<Object>> answer(JsonNode request) throws Exception {
    String name = request.path("table").asText();
    String op = request.get("op").asText();
    switch (op) {
      case "create" -> create(request);
      case "load", "upsert" -> writers.get(name).writeFile(new Path(request.get("file").asText()));
      case "insert" -> writers.get(name).writeRow(row(tables.get(name), request.get("row")));
      case "scan" -> {
        return Queries.scan(tables.get(name));
      }
      case "lookup" -> {
        return Queries.lookup(tables.get(name), where(tables.get(name), request.get("where")));
      }
      default -> throw new IllegalArgumentException("unknown operation " + op);
    }
    return List.of();
  }

  private void create(JsonNode definition) throws Exception {
    Schema.Builder schema =
        Schema.newBuilder()
            .primaryKey(strings(definition.get("key")))
            .partitionKeys(strings(definition.get("partition")));
    JsonNode columns = definition.get("columns");
    columns
        .fieldNames()
        .forEachRemaining(c -> schema.column(c, DataTypeJsonParser.parseDataType(columns.get(c))));
    definition
        .get("options")
        .fields()
        .forEachRemaining(option -> schema.option(option.getKey(), option.getValue().asText()));

    String name = definition.get("name").asText();
    Identifier identifier = Identifier.create("default", name);
    catalog.createTable(identifier, schema.build(), false);
    FileStoreTable table = (FileStoreTable) catalog.getTable(identifier);
    tables.put(name, table);
    writers.put(name, new Writer(table, spill));
  }

  private static List<String> strings(JsonNode array) {
    List<String> strings = new ArrayList<>();
    array.forEach(element -> strings.add(element.asText()));
    return strings;
  }

  private static GenericRow row(FileStoreTable table, JsonNode values) {
    GenericRow row = new GenericRow(values.size());
    for (int i = 0; i < values.size(); i++) {
      row.setField(i, value(values.get(i), table.rowType().getTypeAt(i)));
    }
    return row;
  }

  private static Map<String, Object> where(FileStoreTable table, JsonNode values) {
    Map<String, Object> where = new HashMap<>();
    values
        .fieldNames()
        .forEachRemaining(
            c -> where.put(c, value(values.get(c), table.rowType().getField(c).type())));
    return where;
  }

  private static Object value(JsonNode json, DataType type) {
    return switch (type.getTypeRoot()) {
      case BIGINT -> json.asLong();
      case INTEGER -> json.asInt();
      case VARCHAR -> BinaryString.fromString(json.asText());
      default -> throw new IllegalArgumentException("no literal of type " + type);
    };
  }
}
