# Every learner on the paper's eight streams, with the networks at the paper's size.
study:
  datasets: [sine, led, rbf, waveform, stagger, mnist, weather, electricity]
  models: [br, abr, oselm, olrvfl, oledrvfl, iadm, bels, hbp, adl, linear, no_change, majority, label_history]
  seeds: 10
  notebook: comparison
  variants:  # five layers of 256 units, at rate 0.001
    oselm: {depth: 5}
    olrvfl: {depth: 5}
    iadm: {depth: 5, width: 256, lr: 0.001}
    hbp: {depth: 5, width: 256, lr: 0.001}
