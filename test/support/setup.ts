import fc from 'fast-check';

fc.configureGlobal({ seed: 20231105, numRuns: 50 });
