- hosts: localhost
  gather_facts: false
  tasks:
    - name: Say goodbye
      ansible.builtin.debug:
        msg: "Goodbye, {{ guest_name | default('nobody') }}!"
