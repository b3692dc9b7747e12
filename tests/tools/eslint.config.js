import js from '@eslint/js';

export default [
  js.configs.recommended,
  // The type checker finds undefined names, and knows the globals of Node.js and of browsers.
  { rules: { 'no-undef': 'off', eqeqeq: 'error', 'prefer-const': 'error' } },
];
