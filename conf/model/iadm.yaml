# IADM: attention over per-layer heads, with a Fisher penalty.
_target_: brstudy.learners.iadm.IADM
widths: [1000, 500, 250, 100, 50]  # model.depth and model.width change these
search:
  lr: {type: log, low: 0.0003, high: 0.03}
  penalty: {type: log, low: 0.01, high: 10}
