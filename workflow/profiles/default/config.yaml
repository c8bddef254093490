# The default solver starts a process for each decision, and gains nothing on these jobs.
scheduler: greedy
