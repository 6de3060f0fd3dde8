SELECT {keys} {columns} FROM runmeter.{table} WHERE {conditions}
