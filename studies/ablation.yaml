# BR against its halves, its calibration, its stability reading and its detectors.
study:
  datasets: [sine, led, rbf, waveform, stagger, mnist, weather, electricity]
  models: [br, rls, ogd, calibrated, variance, hddm_w, adwin, periodic, no_detector]
  seeds: 10
  notebook: ablation
  variants:
    calibrated: {base: br, calibrate: true}
    variance: {base: br, stability: variance}
    hddm_w: {base: br, detector: hddm_w}
    adwin: {base: br, detector: river.drift.ADWIN}
    periodic: {base: br, detector: periodic}
    no_detector: {base: br, detector: none}
