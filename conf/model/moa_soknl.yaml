# MOA's forest that answers with its nearest leaves, for a quantity; slow, and needs the moa extra.
defaults: [moa_arf_regressor, _self_]
regressor:
  _target_: capymoa.regressor.SOKNL
