import java.math.BigDecimal;
import java.sql.*;
import java.util.*;

/** Uses the tables of the fixture `shop`, and prints what it finds. */
public class Jdbc {
    public static void main(String[] arguments) throws SQLException {
        try (Connection db = DriverManager.getConnection(arguments[0], "headwater", arguments[1])) {
            describe(db.getMetaData());
            write(db);
            read(db);
            fail("missing table", db, "SELECT * FROM nowhere");
            fail("timeout", db, "SELECT sum(value) FROM range(0, 1000000000000)");
            db.setReadOnly(true);
            fail("read only", db, "DELETE FROM orders");
        }
    }

    static void describe(DatabaseMetaData catalog) throws SQLException {
        print("schemas", catalog.getSchemas(), "TABLE_SCHEM");
        ResultSet tables = catalog.getTables(null, null, "%", new String[] {"TABLE", "VIEW"});
        print("tables", tables, "TABLE_SCHEM", "TABLE_NAME", "TABLE_TYPE", "REMARKS");
        ResultSet columns = catalog.getColumns("any", "default", "orders", "%");
        print("columns", columns, "COLUMN_NAME", "TYPE_NAME", "COLUMN_SIZE", "IS_NULLABLE");
        print("key", catalog.getPrimaryKeys(null, "default", "orders"), "COLUMN_NAME", "KEY_SEQ");
        ResultSet indexes = catalog.getIndexInfo(null, "default", "orders", false, false);
        print("indexes", indexes, "INDEX_NAME", "COLUMN_NAME");
        print("foreign keys", catalog.getImportedKeys(null, "default", "orders"), "FK_NAME");
        catalog.getTypeInfo().close();
        catalog.getSQLKeywords();
    }

    static void write(Connection db) throws SQLException {
        db.setAutoCommit(false);
        String sql = "INSERT INTO orders (region, id, total, placed, tags, customer) VALUES (?, ?, ?, ?, ?, 1)";
        try (PreparedStatement insert = db.prepareStatement(sql)) {
            for (int id = 0; id < 20; id++) {
                insert.setString(1, "north");
                insert.setLong(2, id);
                insert.setBigDecimal(3, new BigDecimal(id + ".25"));
                insert.setTimestamp(4, Timestamp.valueOf("2026-01-05 09:30:00.123"));
                insert.setArray(5, db.createArrayOf("text", new String[] {"a", "b c"}));
                insert.addBatch();
            }
            System.out.println("batch: " + Arrays.stream(insert.executeBatch()).sum() + " rows");
        }
        db.commit();
    }

    static void read(Connection db) throws SQLException {
        // From the fifth time on, the driver names the statement and asks for bytes.
        String sql = "SELECT id, total, placed, tags, placed::timestamptz FROM orders WHERE id = ? AND region = ?";
        try (PreparedStatement lookup = db.prepareStatement(sql)) {
            for (int id = 0; id < 8; id++) {
                lookup.setInt(1, id);
                lookup.setString(2, "north");
                ResultSet row = lookup.executeQuery();
                row.next();
                System.out.printf("row: %d %s %s %s %s%n", row.getLong(1), row.getBigDecimal(2), row.getTimestamp(3),
                        Arrays.toString((Object[]) row.getArray(4).getArray()), row.getTimestamp(5).toInstant());
            }
        }
        try (Statement query = db.createStatement()) {
            query.setFetchSize(3);
            int count = 0;
            for (ResultSet rows = query.executeQuery("SELECT * FROM orders"); rows.next(); ) {
                count++;
            }
            System.out.println("fetched in pieces: " + count);
        }
    }

    static void fail(String what, Connection db, String sql) throws SQLException {
        try (Statement statement = db.createStatement()) {
            statement.setQueryTimeout(1);
            statement.execute(sql);
        } catch (SQLException error) {
            System.out.println(what + ": " + error.getSQLState());
        }
        db.rollback();
    }

    static void print(String what, ResultSet rows, String... columns) throws SQLException {
        StringJoiner all = new StringJoiner("; ");
        while (rows.next()) {
            StringJoiner row = new StringJoiner(" ");
            for (String column : columns) {
                row.add(rows.getString(column));
            }
            all.merge(row);
        }
        System.out.println(what + ": " + all);
    }
}
