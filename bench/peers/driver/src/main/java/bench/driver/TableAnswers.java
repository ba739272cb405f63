package bench.driver;

/** The output of the job `tables`: each record that is above its customer's limit, once for each version of that row. */
record TableAnswers(Dataset dataset, Answer answer) {
  void addResults() {
    boolean hasForeignKey = dataset.format().equals("purchase");
    // A foreign-key join keeps the order only of the records that share both their own and their customer's partition.
    if (hasForeignKey) answer.splitPartitions(dataset.partitions());
    for (int index = 0; index < dataset.records(); index++) {
      int key = dataset.key(index);
      int customer = hasForeignKey ? dataset.customer(index) : key;
      int vc = dataset.vc(index);
      for (int row = customer; row < dataset.tableRecords(); row += dataset.tableRows()) {
        if (vc <= Dataset.customerLimit(row)) continue;
        answer.addToPart(key, hasForeignKey ? dataset.partition(customer) : 0, index, "id", Dataset.id(key),
            "ts", dataset.ts(index), "vc", vc, "name", Dataset.customerName(row), "limit", Dataset.customerLimit(row));
      }
    }
  }
}
