import fc from 'fast-check';

fc.configureGlobal({ seed: 20231105, numRuns: 50 });

// On Ampere and later cards, CUDA would otherwise multiply in TF32, whose 10 bits the tolerances do not allow for.
process.env.NVIDIA_TF32_OVERRIDE = '0';
