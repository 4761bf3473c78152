import java.math.BigDecimal;
import java.sql.*;
import java.util.*;

/** Makes the calls that a database tool makes through the JDBC driver, and prints what it finds. */
public class Browse {
    static void show(String label, ResultSet rows, String... columns) throws SQLException {
        List<String> lines = new ArrayList<>();
        while (rows.next()) {
            List<String> values = new ArrayList<>();
            for (String column : columns) values.add(rows.getString(column));
            lines.add(String.join(" ", values));
        }
        System.out.println(label + ": " + String.join(", ", lines));
    }

    interface Call {
        ResultSet make() throws SQLException;
    }

    static void show(String label, Call call, String... columns) {
        try {
            show(label, call.make(), columns);
        } catch (SQLException error) {
            System.out.println(label + ": FAILED " + error.getMessage().replace('\n', ' '));
        }
    }

    public static void main(String[] arguments) throws SQLException {
        try (Connection database = DriverManager.getConnection(arguments[0], arguments[1], arguments[2])) {
            DatabaseMetaData about = database.getMetaData();
            System.out.println("product: " + about.getDatabaseProductName() + " " + database.getSchema());
            System.out.println("valid: " + database.isValid(10) + " " + database.getTransactionIsolation());
            show("catalogs", () -> about.getCatalogs(), "TABLE_CAT");
            show("schemas", () -> about.getSchemas(), "TABLE_SCHEM");
            show("tables", () -> about.getTables(null, "mart", "%", new String[] {"TABLE"}), "TABLE_NAME");
            show("columns", () -> about.getColumns(null, "mart", "fund_summary", "%"),
                    "COLUMN_NAME", "TYPE_NAME", "ORDINAL_POSITION");
            show("digits", () -> about.getColumns(null, "mart", "priced", "value"), "COLUMN_SIZE", "DECIMAL_DIGITS");
            show("keys", () -> about.getPrimaryKeys(null, "mart", "fund_summary"), "COLUMN_NAME");
            show("imported", () -> about.getImportedKeys(null, "mart", "fund_summary"), "FKCOLUMN_NAME");
            show("exported", () -> about.getExportedKeys(null, "mart", "fund_summary"), "FKCOLUMN_NAME");
            show("indexes", () -> about.getIndexInfo(null, "mart", "fund_summary", false, true), "INDEX_NAME");
            show("functions", () -> about.getFunctions(null, "mart", "%"), "FUNCTION_NAME");
            show("procedures", () -> about.getProcedures(null, "mart", "%"), "PROCEDURE_NAME");
            show("privileges", () -> about.getTablePrivileges(null, "mart", "nothing"), "PRIVILEGE");
            show("types", () -> about.getTypeInfo(), "TYPE_NAME");
            System.out.println("keywords: " + about.getSQLKeywords().contains("abort") + " " + about.getMaxColumnNameLength());

            // From its sixth run the driver prepares the statement on the server, and takes results in binary.
            String query = "select security_id, value * ? as scaled, effective_date from priced"
                    + " where entity_id = ? and effective_date = ? and value > ? order by 1";
            database.setAutoCommit(false);
            try (PreparedStatement statement = database.prepareStatement(query)) {
                statement.setFetchSize(1);
                for (int run = 0; run < 8; run++) {
                    statement.setBigDecimal(1, new BigDecimal("1.5"));
                    statement.setString(2, "F1");
                    statement.setDate(3, java.sql.Date.valueOf("2024-01-31"));
                    statement.setInt(4, 0);
                    ResultSet rows = statement.executeQuery();
                    ResultSetMetaData columns = rows.getMetaData();
                    List<String> found = new ArrayList<>(List.of(columns.getColumnTypeName(2)));
                    while (rows.next()) found.add(rows.getString(1) + " " + rows.getBigDecimal(2) + " " + rows.getDate(3));
                    System.out.println("run " + run + ": " + String.join(", ", found));
                }
            }
            database.commit();
        }
    }
}
