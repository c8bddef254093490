"""Generation of scores.tsv, summary.json and the HTML report."""
