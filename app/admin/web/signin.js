// The token goes out once, in a header, and the server answers with a cookie.

import {toast} from './actions.js';
import {request} from './api.js';
import {h} from './dom.js';
import {refresh} from './live.js';

async function onsubmit(event) {
  event.preventDefault();
  const bytes = new TextEncoder().encode(event.target.querySelector('input').value.trim());
  event.target.reset();
  try {
    await request('session', {method: 'POST', headers: {Authorization: `Bearer ${String.fromCharCode(...bytes)}`}});
    refresh();
  } catch (error) {
    toast(error.message, 'red');
  }
}

export const signIn = () => h('form.signin.card', {onsubmit},
  h('img', {src: 'assets/logo.svg', alt: ''}),
  h('h1', 'Sign in to Lockstep'),
  h('label', 'Admin token', h('input', {type: 'password', required: true, autocomplete: 'current-password'})),
  h('button.button.primary', 'Sign in'));
