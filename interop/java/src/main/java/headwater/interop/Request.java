package headwater.interop;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.paimon.catalog.Catalog;
import org.apache.paimon.catalog.CatalogContext;
import org.apache.paimon.catalog.CatalogFactory;
import org.apache.paimon.catalog.Identifier;
import org.apache.paimon.options.Options;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.paimon.table.FileStoreTable;

/** One request: its arguments and the table that it names. Nothing is cached between requests. */
final class Request implements AutoCloseable {
    private final JsonNode arguments;
    private final Catalog catalog;

    Request(JsonNode arguments) {
        this.arguments = arguments;
        Options options = new Options();
        options.set("warehouse", text("warehouse"));
        options.set("cache-enabled", "false");
        this.catalog = CatalogFactory.createCatalog(CatalogContext.create(options));
    }

    Catalog catalog() {
        return catalog;
    }

    Identifier identifier() {
        return Identifier.create(text("database"), text("table"));
    }

    /** The table, with the options under {@code overrides} in force for this request alone. */
    FileStoreTable table() throws Catalog.TableNotExistException {
        return (FileStoreTable) catalog.getTable(identifier()).copy(textMap("overrides"));
    }

    /** An argument; a missing node if it is absent. */
    JsonNode get(String name) {
        return arguments.path(name);
    }

    String text(String name) {
        return arguments.required(name).asText();
    }

    long number(String name) {
        return arguments.required(name).asLong();
    }

    List<String> textList(String name) {
        List<String> texts = new ArrayList<>();
        get(name).forEach(item -> texts.add(item.asText()));
        return texts;
    }

    Map<String, String> textMap(String name) {
        Map<String, String> texts = new HashMap<>();
        get(name).fields().forEachRemaining(e -> texts.put(e.getKey(), e.getValue().asText()));
        return texts;
    }

    @Override
    public void close() throws Exception {
        catalog.close();
    }
}
