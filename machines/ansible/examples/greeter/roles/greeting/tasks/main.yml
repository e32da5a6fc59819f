- name: Check the spec
  ansible.builtin.assert:
    that: guest_name | length > 0
    fail_msg: spec.guestName is empty, so there is nobody to greet.

- name: Publish the greeting
  kubernetes.core.k8s:
    definition:
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: "{{ ansible_operator_meta.name }}"
        namespace: "{{ ansible_operator_meta.namespace }}"
      data:
        text: "Hello, {{ guest_name }}!"

- name: Show it in status
  operator_sdk.util.k8s_status:
    api_version: example.com/v1
    kind: Greeting
    name: "{{ ansible_operator_meta.name }}"
    namespace: "{{ ansible_operator_meta.namespace }}"
    status:
      text: "Hello, {{ guest_name }}!"
