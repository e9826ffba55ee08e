- op: replace
  path: /data/greeting
  value: hi
