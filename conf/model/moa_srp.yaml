# MOA's Streaming Random Patches; slow, and needs the moa extra.
defaults: [moa_arf, _self_]
classifier:
  _target_: capymoa.classifier.StreamingRandomPatches
