// Holds one sample of an AXI4-Stream until it is taken. tready comes straight from a register.
// A slot lasts two cycles or more, so one register keeps up and no skid buffer is needed.
`timescale 1ns / 1ps
`default_nettype none

module sagnac_input #(
    parameter integer WIDTH = 16
) (
    input  wire             clk,
    input  wire             rst,
    input  wire [WIDTH-1:0] tdata,
    input  wire             tvalid,
    output reg              tready,
    output reg  [WIDTH-1:0] sample,
    output reg              full,
    input  wire             take
);
  wire will_be_full = full ? !take : tvalid && tready;

  always @(posedge clk) begin
    if (tready) sample <= tdata;
    full   <= !rst && will_be_full;
    tready <= !rst && !will_be_full;
  end
endmodule

`default_nettype wire
