// The workload's reads on Paimon's own reader, splits in parallel, with no SQL engine to pay for.
package headwater.bench;

import java.math.BigDecimal;
import java.time.LocalDate;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.paimon.data.BinaryString;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.predicate.Predicate;
import org.apache.paimon.predicate.PredicateBuilder;
import org.apache.paimon.table.Table;
import org.apache.paimon.table.source.ReadBuilder;
import org.apache.paimon.table.source.Split;
import org.apache.paimon.types.DataType;
import org.apache.paimon.types.RowType;

final class Queries {
  private static final List<String> SCANNED =
      List.of(
          "o_custkey",
          "o_orderstatus",
          "o_totalprice",
          "o_orderdate",
          "o_orderpriority",
          "o_clerk",
          "o_comment");

  private Queries() {}

  /** The grouped aggregate that {@code SCAN} in harness/tables.py states in SQL. */
  static List<List<Object>> scan(Table table) throws Exception {
    ReadBuilder read = table.newReadBuilder().withReadType(table.rowType().project(SCANNED));
    List<Split> splits = read.newScan().plan().splits();
    List<Map<Group, Totals>> parts =
        Parallel.map(splits.size(), index -> aggregate(read, splits.get(index)));
    Map<Group, Totals> groups = new HashMap<>();
    parts.forEach(part -> part.forEach((group, sums) -> groups.merge(group, sums, Totals::merge)));
    return groups.entrySet().stream().map(e -> e.getValue().row(e.getKey())).toList();
  }

  /** The whole rows whose columns equal these values. */
  static List<List<Object>> lookup(Table table, Map<String, Object> where) throws Exception {
    RowType type = table.rowType();
    PredicateBuilder builder = new PredicateBuilder(type);
    List<Predicate> terms = new ArrayList<>();
    where.forEach((column, value) -> terms.add(builder.equal(type.getFieldIndex(column), value)));
    ReadBuilder read = table.newReadBuilder().withFilter(terms);
    List<Split> splits = read.newScan().plan().splits();
    List<List<List<Object>>> parts =
        Parallel.map(
            splits.size(),
            index -> {
              List<List<Object>> rows = new ArrayList<>();
              read.newRead()
                  .executeFilter()
                  .createReader(splits.get(index))
                  .forEachRemaining(row -> rows.add(values(row, type)));
              return rows;
            });
    return parts.stream().flatMap(List::stream).toList();
  }

  private static Map<Group, Totals> aggregate(ReadBuilder read, Split split) throws Exception {
    Map<Group, Totals> groups = new HashMap<>();
    read.newRead()
        .createReader(split)
        .forEachRemaining(
            row -> {
              Group group = new Group(row.getString(1), row.getString(4));
              Totals totals = groups.get(group);
              if (totals == null) {
                totals = new Totals();
                groups.put(new Group(group.status.copy(), group.priority.copy()), totals);
              }
              totals.add(row);
            });
    return groups;
  }

  private static List<Object> values(InternalRow row, RowType rowType) {
    List<Object> values = new ArrayList<>();
    for (int i = 0; i < rowType.getFieldCount(); i++) {
      DataType type = rowType.getTypeAt(i);
      values.add(
          switch (type.getTypeRoot()) {
            case DATE -> LocalDate.ofEpochDay(row.getInt(i));
            case VARCHAR -> row.getString(i).copy();
            default -> InternalRow.createFieldGetter(type, i).getFieldOrNull(row);
          });
    }
    return values;
  }

  private record Group(BinaryString status, BinaryString priority) {}

  private static final class Totals {
    private long count;
    private long customers;
    private long cents;
    private int date = Integer.MIN_VALUE;
    private BinaryString clerk = BinaryString.EMPTY_UTF8;
    private BinaryString comment = BinaryString.EMPTY_UTF8;

    void add(InternalRow row) {
      count++;
      customers += row.getLong(0);
      cents += row.getDecimal(2, 15, 2).toUnscaledLong();
      date = Math.max(date, row.getInt(3));
      clerk = max(clerk, row.getString(5));
      comment = max(comment, row.getString(6));
    }

    Totals merge(Totals other) {
      count += other.count;
      customers += other.customers;
      cents += other.cents;
      date = Math.max(date, other.date);
      clerk = max(clerk, other.clerk);
      comment = max(comment, other.comment);
      return this;
    }

    List<Object> row(Group group) {
      BigDecimal price = BigDecimal.valueOf(cents, 2);
      LocalDate day = LocalDate.ofEpochDay(date);
      return List.of(group.status, group.priority, count, customers, price, day, clerk, comment);
    }

    /** Copies a new maximum, since the reader reuses its buffers. */
    private static BinaryString max(BinaryString kept, BinaryString seen) {
      return seen.compareTo(kept) > 0 ? seen.copy() : kept;
    }
  }
}
