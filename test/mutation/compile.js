// Runs in Stryker's sandbox. It writes a .js file beside each .ts file, so that Node can load the tests without Jest.
import { readdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { transformFileSync } from '@swc/core';
import { swc, swcToCommonJs } from '../support/jest-config.js';

const importOf = (file) => `'${pathToFileURL(resolve(file))}'`;

for (const folder of ['lib', 'test', 'bench']) {
  for (const name of readdirSync(folder, { recursive: true })) {
    if (!/\.c?ts$/.test(name) || name.includes('node_modules')) continue;
    const file = join(folder, name);
    const code = transformFileSync(file, name.endsWith('.cts') ? swcToCommonJs : swc)
      .code.replace(/(?<=from )'@jest\/globals'/, importOf('test/mutation/jest-globals.js'))
      .replace(/(?<=from )'nestjs-breakwater(\/[\w-]+)?'/g, (_, subpath = '') => importOf(`lib${subpath}/index.js`));
    // Stryker counts coverage in every run, though only its dry run needs that. It makes the library several times slower.
    const quicker = code.replace('function cover() {', '$& if (ns.activeMutant) return;');
    writeFileSync(file.replace(/ts$/, 'js'), quicker);
  }
}
