// Prints the rows of a query as JSON, as node-postgres reads them. Its parameters are an entity and a day.
import process from "node:process";
import pg from "pg";

const [connectionString, text] = process.argv.slice(2);
const client = new pg.Client({ connectionString });
await client.connect();
const { rows } = await client.query({ text, values: [["F1", "F2"], new Date(2024, 0, 31)], rowMode: "array" });
const day = (value) => (value instanceof Date ? value.toLocaleDateString("sv") : value);
process.stdout.write(JSON.stringify(rows.map((row) => row.map(day))));
await client.end();
