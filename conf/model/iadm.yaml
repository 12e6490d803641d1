# IADM: attention over per-layer heads, with a Fisher penalty.
_target_: brstudy.learners.iadm.IADM
lr: 0.01
widths: [1000, 500, 250, 100, 50]  # model.depth and model.width change these
penalty: 1.0
stage_length: 5000
train_attention: true
search:
  lr: {type: log, low: 0.0003, high: 0.03}
  penalty: {type: log, low: 0.01, high: 10}
