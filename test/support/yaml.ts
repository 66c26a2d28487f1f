import { MIB } from '../../src/resources/size.js';
import { YamlReader } from '../../src/resources/yaml.js';

export const readAsKubectl = (text) => new YamlReader({ bytes: MIB, values: 100_000 }).documentsIn(text)[0];
